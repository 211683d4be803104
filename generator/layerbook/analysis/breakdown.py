"""The usual ways to group a run's layers. Each adds up to the same total."""

from __future__ import annotations

import numpy as np

from layerbook.analysis.totals import Groups, group_by, times
from layerbook.model.run import Run


def by_family(run: Run) -> Groups:
    return group_by(run, run.values("family"))


def by_type(run: Run) -> Groups:
    return group_by(run, [kind or "(no type)" for kind in run.values("type")])


def slowest(run: Run, most: int) -> list[int]:
    """The positions of the slowest layers."""
    return [int(position) for position in np.argsort(-times(run), kind="stable")[:most]]


def layers_making(run: Run, share: float) -> int:
    """How few layers take this share of the time between them."""
    running = np.cumsum(np.sort(times(run))[::-1])
    return int(np.searchsorted(running, share * running[-1] * (1 - 1e-12))) + 1
