"""From a trace to a run: find its steps, sort them into kinds, align their calls, and aggregate."""

from layerbook.reduce.runs import reduce_trace

__all__ = ["reduce_trace"]
