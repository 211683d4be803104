"""What changed between two runs, and whether that is a regression."""

from layerbook.analysis.compare.runs import compare

__all__ = ["compare"]
