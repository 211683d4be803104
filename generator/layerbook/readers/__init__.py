"""From bytes to traces, or to the run of a table. Readers decode and name, and judge nothing."""

from layerbook.readers.registry import read

__all__ = ["read"]
