"""The PyTorch profiler's traces."""

from layerbook.readers.events.pytorch.reader import ARGUMENTS, recognise, traces

__all__ = ["ARGUMENTS", "recognise", "traces"]
