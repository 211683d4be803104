"""Nsight Compute's tables."""

from layerbook.readers.ncu.reader import read, recognise

__all__ = ["read", "recognise"]
