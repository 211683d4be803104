"""What the sections of a model's page share."""

from __future__ import annotations

from layerbook.analysis.summary import Summary, describe
from layerbook.report import addresses

SETTING = ("framework", "device", "precision", "variant", "rank")


def series_labels(runs: list[Summary], names: tuple[str, ...]) -> list[str]:
    """The device, variant and batch, and whatever else tells these runs apart."""
    always = ("device", "variant", "batch_size")
    differing = tuple(name for name in names if name in always or len({run.fact(name) for run in runs}) > 1)
    mixed = len({run.time_kind for run in runs}) > 1
    return [(describe(run.facts, differing) or "unknown device") + f" ({run.time_kind})" * mixed for run in runs]


def run_links(runs: list[Summary], folder: str) -> list[str]:
    return [addresses.run_link(folder, run.path) for run in runs]
