"""Rules about what holds a step up from outside the model: its loader, its compiler, and calls that block."""

from __future__ import annotations

from collections import Counter

import numpy as np

from layerbook.analysis.findings.evidence import Claim, Evidence, Remedy
from layerbook.analysis.graph.edits import ScalePart, ShortenWaits
from layerbook.analysis.steps import step_share_text
from layerbook.analysis.timing.blockers import Blocker, Blocking
from layerbook.analysis.timing.blocking import blocking_calls
from layerbook.analysis.timing.timing import Timing
from layerbook.model.arrays import NONE
from layerbook.model.parts import Part
from layerbook.model.records import SourceLine
from layerbook.model.traits import Framework, Traits
from layerbook.model.units import counted, human, listed

WORTH_TELLING = 0.05  # of the step
_NEARLY_ALL = 0.8


def in_function(source: SourceLine | None, lead: str = " Most of that is in") -> str:
    return f"{lead} {source.function} ({source.place})." if source else ""


def main_source(timing: Timing, part: Part) -> SourceLine | None:
    sources = timing.sources_of_part(part)
    return sources[0].source if sources else None


def in_which_steps(timing: Timing, part: Part) -> str:
    """Says so where a minority of the steps has nearly all of a part."""
    times = np.sort(timing.budget_by_step[part][timing.timeline.steady])[::-1]
    count = int(np.searchsorted(np.cumsum(times), _NEARLY_ALL * times.sum())) + 1
    if 2 * count > len(times):
        return ""
    return f" It comes in stalls: {count:,} of the {len(times):,} steps, of up to {human(float(times[0]), 'us')}."


def data_loading(evidence: Evidence) -> Claim | None:
    """For 5% of the time, nothing computes while the host is in a data loader."""
    timing = evidence.timing
    if not timing or (time_us := timing.budget[Part.DATA_LOADING]) < WORTH_TELLING * timing.step_us or not time_us:
        return None
    advice = {
        False: "The loader runs in the main process: give it workers (num_workers), so that it loads ahead.",
        True: "Its workers do not keep up: add more, or make each sample cheaper to read and transform.",
        None: "Load ahead of the step, in workers or a prefetching thread, or make each sample cheaper to load.",
    }[timing.trace.loader_has_workers]
    source = main_source(timing, Part.DATA_LOADING)
    message = (
        f"The {evidence.device if timing.trace.has_kernels else 'model'} waits for data for {human(time_us, 'us')}, "
        f"{step_share_text(evidence.run, time_us)}.{in_which_steps(timing, Part.DATA_LOADING)}"
        f"{in_function(source, ' The loader spends most time in')} {advice}"
    )
    remedy = Remedy("without the loader", ScalePart(Part.DATA_LOADING, 0))
    return Claim(message, (), time_us, remedy=remedy, source=source, slices=timing.in_part(Part.DATA_LOADING))


def compilation(evidence: Evidence) -> Claim | None:
    """For 5% of the time, nothing computes while the host is compiling."""
    timing = evidence.timing
    if not timing or (time_us := timing.budget[Part.COMPILATION]) < WORTH_TELLING * timing.step_us or not time_us:
        return None
    steady = timing.timeline.stretches(timing.timeline.in_steady_steps)
    found = [one for one in timing.trace.compilations if steady.holds(np.array([one.start]))[0]]
    recompiles = sum(one.is_recompile for one in found)
    breaks = len({one.broken_frame for one in found} - {None})
    if recompiles:
        advice = (
            "TORCH_LOGS=recompiles names the guard that fails. Where sizes change, pad them or mark them dynamic; "
            "where a Python number does, pass it as a tensor."
        )
    elif found:
        advice = "Each piece of code is compiled for the first time: run more steps before you record."
    else:
        advice = (
            "If it comes again and again, keep shapes and constants the same; else run more steps before you record."
        )
    if breaks:
        advice += " TORCH_LOGS=graph_breaks says where the graph breaks."
    counts = f", with {counted(recompiles, 'recompile')} and {counted(breaks, 'graph break')} in all" if found else ""
    source = main_source(timing, Part.COMPILATION)
    message = (
        f"Compiling takes {human(time_us, 'us')}, {step_share_text(evidence.run, time_us)}{counts}."
        f"{in_which_steps(timing, Part.COMPILATION)}{in_function(source, ' It is set off from')} {advice}"
    )
    remedy = Remedy("without compiling", ScalePart(Part.COMPILATION, 0))
    return Claim(message, (), time_us, remedy=remedy, source=source, slices=timing.in_part(Part.COMPILATION))


def blocking_call(evidence: Evidence) -> Claim | None:
    """The host waits for the GPU, in `.item()`, a copy or a synchronise, and letting it go on would save 5%."""
    timing, call_layer = evidence.timing, evidence.run.call_layer
    if not timing or call_layer is None or not (found := evidence.blockers):
        return None
    if timing.step_us - timing.predict_us(ShortenWaits(0)) < WORTH_TELLING * timing.step_us:
        return None
    by_position: Counter[int] = Counter()
    for wait in blocking_calls(timing.graph):
        if (call := int(timing.trace.runtime.call[wait.call])) != NONE and wait.waited_ns:
            by_position[int(call_layer[call])] += wait.waited_ns
    also = f", and also at {listed(list(map(str, found.further)), 3)}" if found.further else ""
    advice = _advice_on(found.main, timing.trace.traits)
    message = (
        f"The host waits for the {evidence.device} {found.often} a {evidence.run.basis}, longest at "
        f"{found.main}{also}. The {evidence.device} then has nothing queued, and idles until the host is ahead "
        f"again. {advice}"
    )
    positions = [position for position, _ in by_position.most_common() if position != NONE]
    remedy = Remedy("without blocking calls", ShortenWaits(0))
    return Claim(message, positions, remedy=remedy, source=found.main.source, slices=timing.graph.blocked)


def _advice_on(blocker: Blocker, traits: Traits) -> str:
    how = "" if blocker.is_pinned else "pinned memory and "  # ROCm does not always say what memory a copy used
    how += "non_blocking=True" if traits.framework == Framework.PYTORCH else "an asynchronous call"
    device = traits.accelerator
    return {
        Blocking.READS_A_VALUE: f"Keep the value on the {device}, or read it less often.",
        Blocking.COPIES_TO_HOST: f"It copies a result to the host. Do that less often, or use {how} and read it later.",
        Blocking.COPIES_TO_DEVICE: f"Copy with {how}, or make the tensor on the {device} in the first place.",
        Blocking.SIZES_BY_VALUES: f"That operator reads a result back from the {device}. Use a form that does not, "
        "such as one with fixed sizes.",
        Blocking.SYNCHRONISES: "Remove the synchronise if it only serves timing, or wait for an event at the point "
        "that needs the result.",
    }[blocker.sort]
