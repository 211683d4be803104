"""What one file holds: a trace for each process, or the run of a table."""

from layerbook.model.run import Run
from layerbook.model.trace import Trace

Reading = list[Trace] | list[Run]
