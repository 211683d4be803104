"""Traces in Chrome's event format."""

from layerbook.readers.events.dialects import read, recognise

__all__ = ["read", "recognise"]
