"""What to fix first, and what to doubt."""

from layerbook.analysis.findings.rules import RULES, find

__all__ = ["RULES", "find"]
