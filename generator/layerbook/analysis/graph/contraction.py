"""Contracts a graph to a network, so that a replay goes through few of its nodes one by one.

Most nodes pass their time on only to the next one of their stream, or of the host. So the network needs a point for
each cut at which the host waits, and one for the end of each *chain*: a stretch of a stream in which nothing else waits
for any task but the last. Any other node lies a plain sum of durations from such a point, which numpy adds up at once.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from layerbook.analysis.graph.graph import EdgeType, Graph
from layerbook.analysis.graph.network import Network
from layerbook.model.arrays import (
    Floats,
    Ints,
    Mask,
    begins_group,
    compact,
    in_order_once,
    last_up_to,
    running_max_by_group,
)


class NodeTimes(NamedTuple):
    """From the start of the recording."""

    task_start: Floats
    node_end: Floats  # of the tasks, and then of the host's cuts


class _Ways(NamedTuple):
    """From one point to another, by target: each edge that is in no chain, and the host's own time between two waits.

    A way is some of the host's time, then a lag, then the rest of a chain. One of these that it lacks takes no time.
    """

    source: Ints  # a point
    first_stop: Ints  # the host's own time lasts from this stop
    last_stop: Ints  # to this one
    edge: Ints  # then comes its lag; the place after the last edge stands for none
    task: Ints  # and then the rest of its chain; by place in `in_streams`, likewise


class Contraction:
    """It serves every edit of its graph that leads no edge elsewhere."""

    def __init__(self, graph: Graph) -> None:
        tasks, edges = graph.tasks, graph.edges
        self.edges, self._in_streams = edges, tasks.in_streams
        self._place = np.empty(len(tasks), np.int32)  # of each task in `in_streams`
        self._place[tasks.in_streams] = np.arange(len(tasks))
        in_order = edges.type == EdgeType.STREAM_ORDER
        ends_chain = np.ones(len(tasks), bool)
        ends_chain[edges.source[in_order]] = False
        ends_chain[edges.source[~in_order & ~graph.is_host(edges.source)]] = True
        ends_chain |= tasks.is_collective  # a job joins its ranks there
        is_inner: Mask = in_order.copy()
        is_inner[in_order] = ~ends_chain[edges.source[in_order]]

        # By place in `in_streams`: the edge to the next task of its chain, and the place of its chain's last task.
        self._next_edge = np.full(len(tasks), len(is_inner), np.int32)
        self._next_edge[self._place[edges.source[is_inner]]] = np.flatnonzero(is_inner)
        ends_in_streams = ends_chain[tasks.in_streams]
        chain = np.cumsum(ends_in_streams) - ends_in_streams
        self._last_of_chain = compact(np.flatnonzero(ends_in_streams)[chain])
        chain_ends = tasks.in_streams[ends_in_streams]
        self._wait_cuts = in_order_once(np.append(0, edges.target[graph.is_host(edges.target)] - len(tasks)))
        self._wait_stops = np.searchsorted(graph.host.stops, self._wait_cuts)

        # Points are numbered by their recorded times. The host goes first in a tie, so its first cut is the origin.
        moments = np.append(graph.timeline.cuts[self._wait_cuts], tasks.start[chain_ends])
        turns = np.append(np.full(len(self._wait_cuts), -1), tasks.turn[chain_ends])
        points = np.argsort(np.lexsort((turns, moments)))
        self._wait_points, chain_points = np.split(points, [len(self._wait_cuts)])
        self.node_of_point = np.append(len(tasks) + self._wait_cuts, chain_ends)[np.argsort(points)]
        self.point_of_task = compact(chain_points[chain][self._place])

        # Ways between the same two points are merged.
        self._ways, target = self._ways_of(graph, np.flatnonzero(~is_inner))
        self._firsts = np.flatnonzero(begins_group(self._ways.source, target))
        self._merged = self._ways.source[self._firsts].astype(np.int64), target[self._firsts]

    def _ways_of(self, graph: Graph, outer: Ints) -> tuple[_Ways, Ints]:
        """With the point that each leads to. `outer` has the edges that are in no chain."""
        edges, task_count, waits = graph.edges, len(graph.tasks), self._wait_stops
        source, target = edges.source[outer], edges.target[outer]
        cut = np.where(graph.is_host(source), source - task_count, 0)
        place = np.append(self._place, task_count)[target.clip(max=task_count)]
        of_edges = _Ways(
            self._points(source), waits[self._last_wait(cut)], np.searchsorted(graph.host.stops, cut), outer, place
        )
        no_edge, no_task = (np.full(len(waits) - 1, count) for count in (len(edges.source), task_count))
        of_host = _Ways(self._wait_points[:-1], waits[:-1], waits[1:], no_edge, no_task)
        ways = _Ways._make(map(np.append, of_edges, of_host))
        target = np.append(self._points(target), self._wait_points[1:])
        order = np.argsort(target * len(self.node_of_point) + ways.source, kind="stable")
        return _Ways._make(compact(column[order]) for column in ways), target[order]

    def _last_wait(self, cuts: Ints) -> Ints:
        return last_up_to(self._wait_cuts, cuts)

    def _points(self, nodes: Ints) -> Ints:
        task_count = len(self.point_of_task)
        points, is_task = np.empty(len(nodes), np.int64), nodes < task_count
        points[is_task] = self.point_of_task[nodes[is_task]]
        points[~is_task] = self._wait_points[self._last_wait(nodes[~is_task] - task_count)]
        return points

    def network(self, graph: Graph) -> Network:
        return self._network(self._to_targets_ns(graph), self._to_chain_end_ns(graph))

    def _network(self, to_targets_ns: Floats, left_ns: Floats) -> Network:
        weight_ns = to_targets_ns + np.append(left_ns, 0).take(self._ways.task)
        return Network(len(self.node_of_point), *self._merged, np.maximum.reduceat(weight_ns, self._firsts))

    def node_times(self, graph: Graph) -> NodeTimes:
        to_targets_ns, left_ns = self._to_targets_ns(graph), self._to_chain_end_ns(graph)
        point_ns = self._network(to_targets_ns, left_ns).times_ns()
        ready = np.full(len(left_ns) + 1, -np.inf)
        np.maximum.at(ready, self._ways.task, point_ns.take(self._ways.source) + to_targets_ns)
        # A task that is ready late holds up the rest of its chain. So each starts as the latest of those so far allows.
        start = (running_max_by_group(ready[:-1] + left_ns, self._last_of_chain) - left_ns).take(self._place)
        node_end = np.concatenate([start + graph.task_ns, [0], graph.host_ns])
        host = node_end[len(start) :]  # worked out in place, as it is by far the longest column
        waited_ns = point_ns[self._wait_points] - graph.host.to_stops_ns[self._wait_stops]
        host[self._wait_cuts] += np.diff(waited_ns, prepend=0)
        np.cumsum(host, out=host)
        return NodeTimes(start, node_end)

    # Every replay runs these two. With rows of 32 bits, `take` is twice as fast as indexing.

    def _to_targets_ns(self, graph: Graph) -> Floats:
        """For each way: from its source's point until it lets its target begin."""
        ways, to_stops_ns = self._ways, graph.host.to_stops_ns
        on_host_ns = to_stops_ns.take(ways.last_stop) - to_stops_ns.take(ways.first_stop)
        time_ns: Floats = np.append(graph.lag_ns, 0).take(ways.edge) + on_host_ns
        return time_ns

    def _to_chain_end_ns(self, graph: Graph) -> Floats:
        """By place in `in_streams`: from each task's start, if nothing after it had to wait."""
        own_ns = graph.task_ns.take(self._in_streams) + np.append(graph.lag_ns, 0).take(self._next_edge)
        running_ns = np.cumsum(own_ns)
        left_ns: Floats = running_ns.take(self._last_of_chain) - running_ns + own_ns
        return left_ns
