"""OpenVINO's `benchmark_app`."""

from layerbook.readers.openvino.reader import read, recognise

__all__ = ["read", "recognise"]
