"""What every fix is given, worked out once."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import numpy as np

from layerbook.analysis.costs import Forecast, source_device
from layerbook.analysis.devices import Device
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.findings.habits import is_compiled
from layerbook.analysis.fixes import pieces
from layerbook.analysis.fixes.operations import BMM, PRODUCT
from layerbook.analysis.fixes.pieces import Pieces
from layerbook.analysis.graph.edits import Replace, ScaleHost
from layerbook.analysis.timeline import Cuts
from layerbook.analysis.timing.idling import LONG_PYTHON_NS
from layerbook.model.arrays import NONE, Floats, Ints, Mask, ranges, sums_by_group, through
from layerbook.model.codes import Coded
from layerbook.model.errors import TraceError
from layerbook.model.modules import is_module_name, without_counters
from layerbook.model.parts import Part
from layerbook.model.records import SourceLine
from layerbook.model.traits import Framework
from layerbook.model.units import human

_TENTH = 0.1


def _innermost(module: str | None) -> str:
    name = (module or "").rpartition("/")[2]
    return without_counters(name) if is_module_name(name) else ""


class Subject:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.run, self.timing = evidence, evidence.run, evidence.timing
        self.destination: Device | None = None  # that a forecast moves the run to, and whose precisions then count
        self._host_edits: dict[bytes, ScaleHost] = {}

    @cached_property
    def framework(self) -> Framework | None:
        """A system's profiler does not say, but PyTorch's kernels give it away."""
        named = str(self.run.traits.framework or self.run.fact("framework") or "").lower()
        if not named and any("at::native" in kernel.name for kernel in self.run.kernel_rows):
            return Framework.PYTORCH
        return next((one for one in Framework if named.startswith(one.lower())), None)

    @cached_property
    def on_gpu(self) -> bool:
        return self.timing.trace.has_kernels if self.timing else bool(self.device or self.run.kernel_rows)

    @cached_property
    def is_served(self) -> bool:
        """A server's user does not write its model's code."""
        return bool(self.run.trace and self.run.trace.is_served)

    @cached_property
    def is_compiled(self) -> bool:
        return is_compiled(self.run)

    @cached_property
    def trains(self) -> bool:
        """Where no phases are recorded, kernels of the backward pass show it."""
        return self.run.trains or any("backward" in kernel.name.lower() for kernel in self.run.kernel_rows)

    @cached_property
    def device(self) -> Device | None:
        return source_device(self.run)

    @cached_property
    def forecast(self) -> Forecast | None:
        """With nothing changed. None without kernels, or where the device is not known."""
        with suppress(TraceError):
            return Forecast.of(self.run)
        return None

    @cached_property
    def pieces(self) -> Pieces:
        if not self.timing:
            return pieces.of_layers(self.run)
        return (pieces.of_kernels if self.on_gpu else pieces.of_calls)(self.run, self.timing)

    @property
    def noun(self) -> str:
        """For a piece."""
        return self.run.rows if not self.timing else "kernel" if self.on_gpu else "operator"

    def time_us(self, chosen: Ints) -> float:
        return float(self.pieces.time_us[chosen].sum())

    def per_step(self, count: int) -> int:
        return max(1, round(self.timing.per_step(count) if self.timing else count))

    def cost(self, chosen: Ints) -> str:
        """`4.9 ms, 41.8% of the kernels' time`."""
        time_us = self.time_us(chosen)
        counts = np.ones(len(self.pieces), bool)
        if self.timing:  # copies are no kernels, but for those that a fix takes along
            counts = ~through(self.timing.trace.work.is_copy, self.pieces.work, False)
            counts[chosen] = True
        share = human(100 * time_us / (self.pieces.time_us.sum(where=counts) or 1), "pct")
        return f"{human(time_us, 'us')}, {share} of the {self.noun}s' time"

    def source_of(self, chosen: Ints) -> SourceLine | None:
        """The function that the longest of some pieces was called from. A backward call goes by its forward one."""
        if not self.timing or not len(chosen):
            return None
        calls = self.timing.trace.calls
        call = int(self.pieces.call[chosen[self.pieces.time_us[chosen].argmax()]])
        call = int(calls.forward[call]) if calls.forward[call] != NONE else call
        return self.timing.source_at(int(calls.thread[call]), int(calls.start[call]))

    def modules_of(self, chosen: Ints) -> list[str]:
        """The innermost modules of some pieces, without their numbers: those with a tenth of their time."""
        innermost = Coded.of(self.run.values("module")).map(_innermost).through(self.pieces.position[chosen], "")
        times_us = sums_by_group(innermost.codes, self.pieces.time_us[chosen], len(innermost.values))
        codes = (code for code in np.argsort(-times_us, kind="stable") if times_us[code] > _TENTH * times_us.sum())
        return [name for code in codes if (name := innermost.values[code])]

    def replacing(self, members: Ints, group: Ints, time_factor: Floats, *, is_worst: bool = False) -> Replace:
        """The edit in which each group of pieces becomes one. `group` has the group of each of the `members`.

        `time_factor` is on each group's summed time. On a GPU, the host keeps the time of one piece for each group;
        at worst, a compiler's guards and wrappers take back much of that gain.
        """
        assert self.timing
        in_order = np.argsort(members)
        members, group = members[in_order], group[in_order]
        host_factor = 1 / np.maximum(1, np.bincount(group, minlength=len(time_factor))) * (time_factor > 0)
        host_factor **= 0.5 if is_worst else 1
        by_work = np.full(len(self.timing.trace.work), NONE)
        if self.on_gpu:
            by_work[self.pieces.work[members]] = group
        factor = host_factor[group] if self.on_gpu else self._on_products(members, group, time_factor)
        # The host's part is the large one, and on a GPU most cases and precisions have the same.
        key = b"".join(column.tobytes() for column in (members, group, factor))
        if key not in self._host_edits:
            self._host_edits[key] = self._on_host(members, group, factor)
        return Replace(by_work, time_factor, self._host_edits[key])

    def _on_products(self, members: Ints, group: Ints, time_factor: Floats) -> Floats:
        """For each member on a CPU. A group's products get all its time, or a later fix would fuse the rest again."""
        time_us, count = self.pieces.time_us[members], len(time_factor)
        is_product = self.pieces.operation.take(members).where(lambda word: word in (BMM, PRODUCT))
        whole_us, products_us = (sums_by_group(group, times, count) for times in (time_us, time_us * is_product))
        share = np.divide(whole_us, products_us, np.ones(count), where=products_us > 0)
        return np.where(is_product | (products_us == 0)[group], (time_factor * share)[group], 0)

    def _on_host(self, members: Ints, group: Ints, factor: Floats) -> ScaleHost:
        """A piece takes the host from the end of the one before it in its group, or else from its own start."""
        start, after = self._host_cuts.take(members)
        follows = np.append(False, (np.diff(members) == 1) & (np.diff(group) == 0))[: len(members)]
        first = np.where(follows, np.minimum(np.roll(after, 1), start), start)
        by_slice = np.ones(len(self._issuing))
        by_slice[ranges(first, after)] = np.repeat(factor, after - first)
        return ScaleHost((by_slice != 1) & self._issuing, by_slice)

    @cached_property
    def _issuing(self) -> Mask:
        """The host's slices that pieces cost it. A slow call, a loader or long Python has a cause of its own."""
        assert self.timing
        if idling := self.evidence.idling:
            return idling.launching
        timeline = self.timing.timeline
        in_python = timeline.host == Part.PYTHON
        is_brief = in_python & ~timeline.in_long_stretches(in_python, LONG_PYTHON_NS)
        issuing: Mask = (timeline.host == Part.COMPUTE) | is_brief
        return issuing

    @cached_property
    def _host_cuts(self) -> Cuts:
        """Of each piece: its call, where it has that to itself, and else its launch. A graph's kernels have none."""
        assert self.timing
        timeline, trace, call = self.timing.timeline, self.timing.trace, self.pieces.call
        first, after = timeline.call_cuts.take(call)
        if not self.on_gpu:
            return Cuts(first, after)
        launch = np.where(trace.in_graph, NONE, trace.work.launch)[self.pieces.work]
        is_alone = (np.bincount(call)[call] == 1) & (trace.calls.thread[call] != NONE)
        launch_first, launch_after = (through(cuts, launch, 0) for cuts in timeline.runtime_cuts)
        has_launch = ~is_alone & (launch != NONE)
        return Cuts(
            np.where(has_launch, launch_first, first), np.select([has_launch, is_alone], [launch_after, after], first)
        )
