"""Which of one model's runs is best. Each contest is among runs that differ in that one thing."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from layerbook.analysis.series import comparable, latest
from layerbook.analysis.summary import Summary
from layerbook.model.facts import is_named_device
from layerbook.model.time_kind import TimeKind


def contenders(runs: list[Summary]) -> list[Summary]:
    """The latest sound runs, of the most usual kind of time. A prefill's says nothing without its prompts' length."""
    sound = [run for run in latest(runs) if run.basis == "step" and not run.misleading and run.totals.time_us]
    by_kind = comparable((run for run in sound if run.time_kind != TimeKind.PREFILL), lambda run: None)
    return max(by_kind, key=len, default=[])


def devices_by_speed(runs: list[Summary]) -> list[Summary]:
    named = [run for run in contenders(runs) if is_named_device(run.fact("device"))]
    return _largest_contest(named, lambda run: run.configuration.on_any_device)


def variants_by_speed(runs: list[Summary]) -> list[Summary]:
    placed = [run for run in contenders(runs) if run.fact("device")]
    return _largest_contest(placed, lambda run: run.configuration.in_any_variant)


def _largest_contest(runs: list[Summary], shared: Callable[[Summary], Hashable]) -> list[Summary]:
    """The fastest first; empty without a rival. Of contests with as many runs, that at the smallest batch."""
    groups = [group for group in comparable(runs, shared) if group[1:]]
    largest = max(groups, key=lambda group: (len(group), -int(group[0].fact("batch_size") or 0)), default=[])
    return sorted(largest, key=lambda run: run.totals.time_us)
