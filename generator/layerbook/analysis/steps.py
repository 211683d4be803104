"""Where a step's wall time goes, beyond its layers."""

from __future__ import annotations

from statistics import median

from layerbook.model.run import Run


def step_median(run: Run, key: str) -> float | None:
    """The median over the steady steps of one of `Step`'s times. Remainders are worked out per step, first."""
    values = [value for step in run.steady_steps if (value := getattr(step, key)) is not None]
    return float(median(values)) if values else None
