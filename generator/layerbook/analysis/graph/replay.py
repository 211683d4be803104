"""Works a trace's steps out again, on its graph or on an edit of it."""

from __future__ import annotations

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from layerbook.analysis.graph.contraction import Contraction, NodeTimes
from layerbook.analysis.graph.graph import Graph
from layerbook.analysis.graph.network import Network
from layerbook.model.arrays import Ints


class Replay:
    """Built once for a recorded graph, and then asked about any number of its edits."""

    def __init__(self, recorded: Graph) -> None:
        self.recorded, self._contraction = recorded, Contraction(recorded)
        self._steps_us: WeakKeyDictionary[Graph, float] = WeakKeyDictionary()  # several questions ask about one graph

    def _contraction_of(self, graph: Graph) -> Contraction:
        return self._contraction if graph.edges is self._contraction.edges else Contraction(graph)

    def step_us(self, graph: Graph) -> float:
        """The mean steady step."""
        return max(self._replayed_step_us(graph), self.least_step_us(graph))

    def is_bound_by_host(self, graph: Graph) -> bool:
        """Whether only a lead of the host's would let the steps be shorter, which their critical path does not show."""
        return self.least_step_us(graph) > self._replayed_step_us(graph)

    def _replayed_step_us(self, graph: Graph) -> float:
        if graph not in self._steps_us:
            contraction, tasks = self._contraction_of(graph), graph.tasks
            point_ns, point = contraction.network(graph).times_ns(), contraction.point_of_task
            steps_ns = point_ns[point[tasks.finish]] - point_ns[point[tasks.begin]]
            self._steps_us[graph] = float(steps_ns[graph.timeline.steady].mean()) / 1000
        return self._steps_us[graph]

    def least_step_us(self, graph: Graph) -> float:
        """The host's own time. A lead that it had before the steady steps would otherwise pay for that for ever."""
        enters, leaves = graph.host.to_stops_ns[self._steady_stops].T
        return min(float((leaves - enters).sum() / graph.timeline.steady.sum()) / 1000, self._recorded_step_us)

    @cached_property
    def _steady_stops(self) -> Ints:
        """Pairs of the stops at which the host enters the steady steps, and leaves them. Each such cut is a stop."""
        cuts = np.flatnonzero(np.diff(self.recorded.timeline.in_host_steps, prepend=False, append=False))
        return np.searchsorted(self.recorded.host.stops, cuts).reshape(-1, 2)

    @cached_property
    def _recorded_step_us(self) -> float:
        timeline = self.recorded.timeline
        return float((timeline.stepping.finish - timeline.stepping.begin)[timeline.steady].mean()) / 1000

    @cached_property
    def _recorded_times(self) -> NodeTimes:
        return self.node_times(self.recorded)

    def node_times(self, graph: Graph) -> NodeTimes:
        return self._contraction_of(graph).node_times(graph)

    def delays(self, graph: Graph, tasks: Ints) -> Network:
        """A small network, whose times say how much later than recorded some tasks end. So it needs no clock.

        The `tasks` are collectives or the bounds of steps, and follow the origin in their order.
        """
        contraction = self._contraction_of(graph)
        recorded_ns, network = self._recorded_times.node_end[contraction.node_of_point], contraction.network(graph)
        delay_ns = network.weight_ns + recorded_ns[network.source] - recorded_ns[network.target]
        return network._replace(weight_ns=delay_ns).contracted(contraction.point_of_task[tasks])
