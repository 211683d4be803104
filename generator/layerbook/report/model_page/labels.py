"""What the sections of a model's page share."""

from __future__ import annotations

from layerbook.analysis.summary import Summary
from layerbook.model.configuration import Configuration, differences
from layerbook.report import addresses


def series_labels(runs: list[Summary], configurations: list[Configuration]) -> list[str]:
    """For series that each have such a run: the device, variant and batch, and whatever else tells them apart."""
    mixed = len({run.time_kind for run in runs}) > 1
    labels = []
    for run, whole, differing in zip(runs, configurations, differences(configurations), strict=True):
        shown = differing._replace(device=whole.device, variant=whole.variant, batch_size=whole.batch_size)
        labels.append((shown.words or "unknown device") + (f" ({run.time_kind})" if mixed else ""))
    return labels


def run_links(runs: list[Summary], folder: str) -> list[str]:
    return [addresses.run_link(folder, run.path) for run in runs]
