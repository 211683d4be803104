"""A graph at its barest: points in time, each the latest of some earlier points plus a weight."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from layerbook.model.arrays import NONE, Floats, Ints, Mask, ranges

ORIGIN = 0  # the point at which all begins
_EDGES_AT_ONCE = 2000  # as Python's objects they take much memory, and so few use the same again
_MOST_INPUTS = 4  # that a point may hand on to those after it. This changes the result's size, and never its times


class Network(NamedTuple):
    """The edges into a point stand before all the edges out of it."""

    size: int  # in points
    source: Ints
    target: Ints
    weight_ns: Floats

    def times_ns(self) -> Floats:
        """This is the replay, of a single trace and of a job alike. It works on plain lists, which are faster."""
        times = [-math.inf] * self.size
        times[ORIGIN] = 0.0
        for first in range(0, len(self.source), _EDGES_AT_ONCE):
            some = (column[first : first + _EDGES_AT_ONCE].tolist() for column in self[1:])
            for source, target, weight in zip(*some, strict=True):
                if times[source] + weight > times[target]:
                    times[target] = times[source] + weight
        return np.array(times)

    def contracted(self, wanted: Ints) -> Network:
        """A network with few other points than the `wanted` ones, which follow its origin in the order given.

        Each edge is a longest path of this one. So the wanted points get the same times, also after their own edges
        have been changed. The edges into each point must stand together.
        """
        numbers = {point: number for number, point in enumerate([ORIGIN, *wanted.tolist()])}
        inputs = {ORIGIN: {ORIGIN: 0.0}}  # for each point, the longest path to it from each kept point
        edges: list[tuple[int, int, float]] = []
        completes = np.append(self.target[1:] != self.target[:-1], True)[: len(self.target)]  # its target's last edge
        own: dict[int, float] = {}
        for source, target, weight, is_last in zip(*(one.tolist() for one in (*self[1:], completes)), strict=True):
            for kept, length in inputs[source].items():
                if kept not in own or length + weight > own[kept]:
                    own[kept] = length + weight
            if not is_last:
                continue
            if target in numbers or len(own) > _MOST_INPUTS:
                number = numbers.setdefault(target, len(numbers))
                edges += [(kept, number, length) for kept, length in own.items() if length > -math.inf]
                own = {number: 0.0}
            inputs[target], own = own, {}
        source, target, weight_ns = np.array(edges).reshape(-1, 3).T
        return Network(len(numbers), source.astype(np.int64), target.astype(np.int64), weight_ns)


def forward_order(size: int, source: Ints, target: Ints) -> Ints | None:
    """Some edges in the order that a network needs. None where they form a circle."""
    by_source = np.argsort(source, kind="stable")
    bounds = np.searchsorted(source[by_source], np.arange(size + 1))
    missing = np.bincount(target, minlength=size)
    is_ready: Mask = missing == 0
    ready, order, count = np.flatnonzero(is_ready), np.full(len(source), NONE), 0
    while len(ready):  # each round takes the edges out of all the points that have their inputs by then
        edges = by_source[ranges(bounds[ready], bounds[ready + 1])]
        order[count : count + len(edges)] = edges
        count += len(edges)
        reached, arrivals = np.unique(target[edges], return_counts=True)
        missing[reached] -= arrivals
        ready = reached[missing[reached] == 0]
    return order if count == len(source) else None
