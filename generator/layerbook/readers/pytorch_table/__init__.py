"""The table that PyTorch's profiler prints."""

from layerbook.readers.pytorch_table.reader import read, recognise

__all__ = ["read", "recognise"]
