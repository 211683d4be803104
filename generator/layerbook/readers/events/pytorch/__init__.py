"""The PyTorch profiler's traces."""

from layerbook.readers.events.pytorch.reader import ARGUMENTS, CAPTURE_ARGUMENTS, recognise, traces

__all__ = ["ARGUMENTS", "CAPTURE_ARGUMENTS", "recognise", "traces"]
