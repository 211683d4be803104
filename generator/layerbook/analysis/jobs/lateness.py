"""Who keeps the others waiting, and whether that matters. A late rank is one that waits less than its peers."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from layerbook.analysis.jobs.matching import Matches
from layerbook.analysis.jobs.replay import JobReplay
from layerbook.model.arrays import NONE, Floats, Ints, sums_by_group
from layerbook.model.collectives import POINT_TO_POINT

_THROUGHOUT = 0.75  # of the lateness of each step's latest rank, summed over the steps
_ALMOST_AS_LATE = 0.7  # as the latest, such as the other ranks of a slow host
_NOTICEABLE = 0.02  # of the step
_LEAST_LATE_STEPS = 2  # once is chance


@dataclass
class Lateness:
    """Ranks are given by their places in the job's list."""

    peers: Ints  # a number that the ranks with the same work share
    late_us: Floats  # of each rank, in a mean step
    late_throughout: list[int] = field(default_factory=list)  # the latest first
    taking_turns: Counter[int] = field(default_factory=Counter)  # else: in how many steps each rank was the latest
    without_us: float | None = None  # the step without the former, or else with no waiting at all

    @property
    def peers_of_latest(self) -> Ints:
        """Those with the same work that are on time."""
        return np.setdiff1d(np.flatnonzero(self.peers == self.peers[self.late_throughout[0]]), self.late_throughout)


def lateness_of(matches: Matches, replay: JobReplay, rank_count: int, step_count: int, step_us: float) -> Lateness:
    rows = matches.rows
    telling = rows["is_matched"] & (rows["step"] != NONE)
    # Ranks start recording at different moments, and the very first collective takes that up.
    telling &= ~rows["instance"].isin(rows.groupby("place")["instance"].first())
    peers = np.zeros(rank_count, np.int64)
    if matches.is_pipeline:  # stages do unequal work by design, so a rank is held only against its own stage
        within = rows[telling & ~rows["name"].isin(POINT_TO_POINT) & (rows["group_size"] < rank_count)]
        peers = _connected(within["place"].to_numpy(), within["instance"].to_numpy(), rank_count)
    cell = np.where(telling, rows["place"] * step_count + rows["step"], NONE)
    wait_us = sums_by_group(cell, rows["new_wait_ns"].to_numpy() / 1000, rank_count * step_count).reshape(
        rank_count, -1
    )

    late_us = np.zeros_like(wait_us)
    for stage in np.unique(peers):
        own = wait_us[peers == stage]
        late_us[peers == stage] = (np.quantile(own, 0.5, axis=0, method="higher") - own).clip(0)
    found = Lateness(peers, late_us.mean(axis=1))
    noticeable = late_us >= _NOTICEABLE * step_us
    if step_count < _LEAST_LATE_STEPS or not noticeable.any():
        return found

    latest = int(found.late_us.argmax())
    is_throughout = late_us[latest].sum() >= _THROUGHOUT * late_us.max(axis=0).sum()
    if is_throughout and noticeable[latest].sum() >= _LEAST_LATE_STEPS:
        late = found.late_us >= _ALMOST_AS_LATE * found.late_us[latest]
        stage = np.flatnonzero(peers == peers[latest])
        late[stage[found.late_us[stage].argmin()]] = False  # it takes a rank on time to be late
        found.late_throughout = sorted(np.flatnonzero(late).tolist(), key=lambda place: -found.late_us[place])
        found.without_us = replay.step_without_us(found.late_throughout, int(found.peers_of_latest[0]))
    else:
        found.taking_turns = Counter(late_us.argmax(axis=0)[noticeable.any(axis=0)].tolist())
        found.without_us = replay.step_with_no_waiting_us()
    return found


def _connected(place: Ints, instance: Ints, rank_count: int) -> Ints:
    """For each rank, the lowest that it shares collectives with, directly or through others."""
    lowest = np.arange(rank_count)
    while True:
        by_instance = np.full(instance.max(initial=0) + 1, rank_count)
        np.minimum.at(by_instance, instance, lowest[place])
        before = lowest.copy()
        np.minimum.at(lowest, place, by_instance[instance])
        if np.array_equal(before, lowest):
            return lowest
