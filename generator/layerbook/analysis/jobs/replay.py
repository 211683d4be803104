"""Replays a whole job from its ranks' outlines. All is in terms of how much later than recorded, so no clock counts.

A rank that waited 2 ms in a collective arrived 2 ms before the last one, and may come that much later at no cost.
"""

from __future__ import annotations

import numpy as np

from layerbook.analysis.jobs.matching import Matches, MisalignedError
from layerbook.analysis.jobs.rank import RankTables
from layerbook.analysis.timing.outline import START
from layerbook.model.arrays import Floats, Ints, Mask
from layerbook.model.collectives import POINT_TO_POINT


class JobReplay:
    """`steps` has, for each rank, the places of the job's steps among its own."""

    def __init__(self, ranks: list[RankTables], steps: list[Ints], matches: Matches) -> None:
        self._ranks, self._steps, rows = ranks, steps, matches.rows
        counts = np.array([len(rank.collectives) for rank in ranks])
        self._last = np.cumsum(counts)  # of each rank's rows, and one more
        self._first = self._last - counts
        arrivals = np.concatenate([rank.outline[:count] for rank, count in zip(ranks, counts, strict=True)])
        self._place, self._instance = rows["place"].to_numpy(), rows["instance"].to_numpy()
        self._source = self._rows_of(arrivals["source"], self._first[self._place, None])
        self._slack_ns: Floats = arrivals["slack_ns"]
        self._wait_ns = rows["wait_ns"].to_numpy(np.float64)
        self._longer_ns = ((rows["factor"] - 1) * rows["transfer_ns"]).to_numpy()
        self._carries_data = rows["name"].isin(POINT_TO_POINT).to_numpy() & matches.is_pipeline

    def _rows_of(self, source: Ints, first: Ints | int) -> Ints:
        """A rank's own numbers as rows of the job. START becomes the row after the last."""
        return np.where(source == START, len(self._place), source + first)

    def step_us(self) -> float:
        """The mean step."""
        everyone = np.ones(len(self._ranks), bool)
        return self._mean_step_us(self._later_ends_ns(self._instance, everyone[self._place]), everyone)

    def step_without_us(self, late: list[int], peer: int) -> float:
        """The `late` ranks keep nobody waiting, as if they were like their `peer`."""
        on_time = ~np.isin(np.arange(len(self._ranks)), late)
        counts = on_time[self._place] | self._carries_data
        counts |= np.bincount(self._instance, counts)[self._instance] == 0
        # The next stage of a pipeline cannot go on without their output. They send it as soon as their peer would.
        sooner_ns = np.zeros(len(self._place))
        for place in late:
            own_ns, usual_ns = self._gaps_ns(place), self._gaps_ns(peer)
            if len(own_ns) == len(usual_ns):
                sooner_ns[self._first[place] : self._last[place]] = (own_ns - usual_ns).clip(0)
        later_ns = self._later_ends_ns(self._instance, counts, sooner_ns * self._carries_data)
        return self._mean_step_us(later_ns, on_time)

    def _gaps_ns(self, place: int) -> Ints:
        """How long a rank worked by itself before each of its collectives."""
        rows = self._ranks[place].collectives
        gaps_ns: Ints = rows["end_ns"] - rows["duration_ns"] - np.append(0, rows["end_ns"][:-1])
        return gaps_ns

    def step_with_no_waiting_us(self) -> float:
        """Each rank goes at its own pace, and pays only for its transfers."""
        alone = len(self._place) + np.arange(len(self._place))
        instance = np.where(self._carries_data, self._instance, alone)
        later_ns = self._later_ends_ns(instance, np.ones(len(instance), bool))
        return self._mean_step_us(later_ns, np.ones(len(self._ranks), bool))

    def _later_ends_ns(self, instance: Ints, counts: Mask, sooner_ns: Floats | float = 0.0) -> Floats:
        """For each row, and then for START. In each round, every rank that can arrives at its next collective."""
        instance = np.append(instance, instance.max(initial=0) + 1)
        longer_ns, in_hand_ns = np.append(self._longer_ns, 0), self._wait_ns + sooner_ns
        missing = np.bincount(instance[:-1], minlength=instance[-1] + 1)
        last_arrival_ns = np.full(len(missing), -np.inf)
        last_arrival_ns[-1] = 0
        next_row = self._first.copy()
        while len(rows := next_row[next_row < self._last]):
            rows = rows[(missing[instance[self._source[rows]]] == 0).all(axis=1)]
            if not len(rows):
                raise MisalignedError(
                    "they wait for each other in a circle, so their collectives are not the same ones"
                )
            source = self._source[rows]
            arrival_ns = (last_arrival_ns[instance[source]] + longer_ns[source] + self._slack_ns[rows]).max(axis=1)
            np.maximum.at(
                last_arrival_ns, instance[rows], np.where(counts[rows], arrival_ns - in_hand_ns[rows], -np.inf)
            )
            np.subtract.at(missing, instance[rows], 1)
            next_row[self._place[rows]] += 1
        later_ns: Floats = last_arrival_ns[instance] + longer_ns
        return later_ns

    def _mean_step_us(self, later_ends_ns: Floats, chosen: Mask) -> float:
        means_us = []
        for place in np.flatnonzero(chosen).tolist():
            rank, steps = self._ranks[place], self._steps[place]
            windows = rank.outline[len(rank.collectives) :]
            terms_ns = later_ends_ns[self._rows_of(windows["source"], int(self._first[place]))] + windows["slack_ns"]
            begin_ns, finish_ns = terms_ns.max(axis=1).reshape(2, -1)
            step_us = (np.array(rank.step_us) + (finish_ns - begin_ns) / 1000)[steps].mean()
            means_us.append(max(float(step_us), min(rank.least_step_us, float(np.array(rank.step_us)[steps].mean()))))
        return float(np.mean(means_us))
