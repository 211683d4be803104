"""TensorRT's profiles."""

from layerbook.readers.tensorrt.reader import read, recognise

__all__ = ["read", "recognise"]
