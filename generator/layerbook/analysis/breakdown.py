"""The usual ways to group a run's layers. Each adds up to the same total."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from layerbook.analysis.totals import Groups, group_by, times
from layerbook.model.kernel_names import kernel_family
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


def families_of_kernels(run: Run) -> list[str]:
    """For `kernel_rows`: the family of the layers that a kernel spends most of its time in, or else by its name.

    A collective stays one, whichever layer launched it.
    """
    family_by_index = dict(zip(run.values("index"), run.values("family"), strict=True))
    times_us: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for part in run.layer_kernels:
        times_us[part.name][family_by_index[part.layer]] += part.duration_us

    def family(name: str) -> str:
        own, by_family = kernel_family(name), times_us[name]
        launching = max(by_family, key=by_family.__getitem__, default="other")
        return own if own == "communication" or launching == "other" else launching

    return [family(kernel.name) for kernel in run.kernel_rows]
