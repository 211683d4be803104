"""Rules that audit the measurement itself."""

from __future__ import annotations

import math
import re
from itertools import groupby
from statistics import median

import numpy as np

from layerbook.analysis.devices import find_device
from layerbook.analysis.findings.evidence import Claim, Evidence, verb
from layerbook.analysis.repeated_layers import shapes_of
from layerbook.analysis.steps import step_share_text
from layerbook.analysis.totals import typical_times
from layerbook.model.arrays import Floats
from layerbook.model.families import HEAVY
from layerbook.model.layers import LARGEST
from layerbook.model.notes import DISTORTING, Code
from layerbook.model.parts import Part
from layerbook.model.precision import element_bytes
from layerbook.model.shapes import parse_shapes
from layerbook.model.units import counted, human, listed

_SLOWER = 1.08
_STRETCH = 5
_TINY = 0.25  # of the mean layer's time
_UNKNOWN_CACHE_MB = 40
_UNSTEADY = 0.2
_MUCH_QUEUED = 0.05
_SET_UP_FACTOR = 20
_SET_UP_US = 10_000
_ONE_FLOP_PER_OUTPUT = re.compile(r"MaxPool|Add(V2)?")


def slow_stretch(evidence: Evidence) -> Claim | None:
    """Five neighbouring layers or more, tiny ones aside, all run 8% slower than the median of their repeats."""
    times = typical_times(evidence.run)
    usual = np.full(len(times), np.nan)
    for repeats in evidence.repeated_layers if evidence.run.ordered else ():
        if len(repeats.positions) > 2:
            usual[repeats.positions] = median(times[repeats.positions].tolist())  # for a few, quicker than numpy
    judged = np.flatnonzero(usual > _TINY * times.mean()).tolist()
    runs = (list(group) for slow, group in groupby(judged, lambda p: times[p] > _SLOWER * usual[p]) if slow)
    stretches = [stretch for stretch in runs if len(stretch) >= _STRETCH]
    slow = [position for stretch in stretches for position in stretch]
    excess = float((times - usual)[slow].sum())
    if excess < 0.01 * evidence.whole_us:
        return None
    indices = evidence.run.values("index")
    spans = listed([f"{indices[stretch[0]]}–{indices[stretch[-1]]}" for stretch in stretches], 4)
    message = (
        f"Layers {spans} all ran slower than the same layers elsewhere in the model, by "
        f"{human(100 * excess / float(usual[slow].sum()), 'pct')} on average. Something else probably had the device "
        "then; measure again before you act on them."
    )
    return Claim(message, slow, excess)


def _output_bytes(evidence: Evidence) -> Floats:
    run = evidence.run
    sizes = run.numbers("output_bytes")
    flops, precisions = run.numbers("flops"), run.values("precision")
    for position, text in enumerate(shapes_of(run)[1]):
        size = element_bytes(precisions[position] or str(run.fact("precision") or "")) or 4
        if not np.isnan(sizes[position]):
            continue
        if shapes := parse_shapes(text):
            sizes[position] = min(math.prod(shapes[0]) * size, LARGEST)
        elif _ONE_FLOP_PER_OUTPUT.fullmatch(evidence.types[position]):
            sizes[position] = flops[position] * size
    return sizes


def _written_bytes(evidence: Evidence) -> Floats:
    run = evidence.run
    return run.numbers("dram_write_bytes" if run.has("dram_write_bytes") else "dram_bytes")


def undercounted_layers(evidence: Evidence) -> list[int]:
    """The worst first. A layer that ran no kernel only renames its tensor, and has nothing to write."""
    run = evidence.run
    if not run.has("dram_bytes"):
        return []
    device = find_device(str(run.fact("device") or ""))
    least = 0.5 * (_output_bytes(evidence) - 1e6 * ((device and device.cache_mb) or _UNKNOWN_CACHE_MB))
    written = _written_bytes(evidence)
    found = np.flatnonzero((written < least) & (run.numbers("gpu_us") != 0))
    return [int(position) for position in found[np.argsort(written[found] / least[found], kind="stable")]]


def undercounted_dram(evidence: Evidence) -> Claim | None:
    """A layer wrote under half of the part of its output that cannot have stayed in the cache."""
    if not (found := undercounted_layers(evidence)):
        return None
    written, output = float(_written_bytes(evidence)[found[0]]), float(_output_bytes(evidence)[found[0]])
    message = (
        f"The DRAM counters of {evidence.rows(found)} are too low to be true: {evidence.named(found[0])} shows "
        f"{human(written, 'bytes')} written for an output of {human(output, 'bytes')}. Their intensity, and the "
        "whole model's, is overstated."
    )
    return Claim(message, found)


def above_roof(evidence: Evidence) -> Claim | None:
    """A layer of 5 µs or more runs over 10% faster than its device can; a convolution, four times as fast."""
    roofs = evidence.roofs
    found = evidence.by_time(np.flatnonzero(roofs.above & ~np.isnan(roofs.reached)).tolist())
    if not found:
        return None
    roof = roofs.roof[found[0]]
    message = (
        f"{evidence.rows(found)} {verb(len(found), 'seem')} to run faster than the device can: "
        f"{evidence.named(found[0])} reaches {human(100 * float(roofs.reached[found[0]]), 'pct')} of its roof"
        f"{f' ({roof.label})' if roof else ''}. Either the device or the precision is another, or part of the time was "
        "not recorded, or the layer skips work that was counted, as a mask or sparse weights let it. Do not rely on "
        "these rates."
    )
    return Claim(message, found)


def unsteady_steps(evidence: Evidence) -> Claim | None:
    """Of three steady steps of a kind or more, the 10th and 90th percentiles lie over 20% of the median
    apart, loading and compiling aside."""
    run, timing = evidence.run, evidence.timing
    own = np.array([step.counts_for(run.kind) for step in run.step_rows], dtype=bool)
    if own.sum() < 3:
        return None
    steps_us = np.array([step.step_us for step in run.step_rows])[own]
    # What the budget explains is a finding of its own, and no reason to doubt the machine.
    explained = (Part.DATA_LOADING, Part.COMPILATION) if timing else ()
    rest_us = steps_us - sum(timing.budget_by_step[part][own] for part in explained if timing)
    low, high = np.percentile(rest_us, [10, 90])
    if high - low <= _UNSTEADY * np.median(steps_us):
        return None
    if len({step.tokens for step in run.steps_of_kind}) > 1:
        cause = "They hold different numbers of tokens, which may be all there is to it."
    elif run.noted({Code.VARYING_SHAPES}):
        cause = "Their shapes differ, which may be all there is to it."
    elif (rest_us < 0.95 * steps_us).any():
        cause = "Loading and compiling explain only part of that, so small differences between layers mean little."
    else:
        cause = "Either the machine was busy or their work differs, so small differences between layers mean little."
    shortest, longest = human(float(steps_us.min()), "us"), human(float(steps_us.max()), "us")
    return Claim(f"The {len(steps_us):,} steps range from {shortest} to {longest}. {cause}")


def missing_work(evidence: Evidence) -> Claim | None:
    """For 5% of the time, launched work waits for over 1 ms while the GPU seems idle."""
    timing, idling = evidence.timing, evidence.idling
    if not timing or not idling:
        return None
    stuck_us = timing.time_us(idling.stuck)
    if stuck_us < _MUCH_QUEUED * timing.step_us or not stuck_us:
        return None
    message = (
        f"For {human(stuck_us, 'us')}, {step_share_text(evidence.run, stuck_us)}, launched work does not begin though "
        f"the {evidence.device} seems idle. It was probably busy with work that this trace lacks: from before the "
        "recording, from another process, or dropped. The step and the predictions include that time. Record several "
        "whole steps, on a device that nothing else uses."
    )
    return Claim(message, (), stuck_us, slices=idling.stuck)


def lone_step(evidence: Evidence) -> Claim | None:
    """A server's trace has a single step on a GPU."""
    run = evidence.run
    if not run.trace or not run.trace.is_served or not run.trace.has_kernels or len(run.steady_steps) > 1:
        return None
    return Claim(
        f"A server prepares each step while its {evidence.device} runs the one before. This trace has a single step, "
        f"so the {evidence.device} may idle in it where it would not in service. Record several "
        "before you act on the host's time."
    )


def set_up_layers(evidence: Evidence) -> list[int]:
    """In a capture with no steps: first calls of a type that took twenty times as long as any later one."""
    run = evidence.run
    if run.basis != "capture" or run.rows != "layer" or not run.operators:
        return []
    calls: dict[str, list[int]] = {}
    for position, kind in enumerate(evidence.types):
        calls.setdefault(kind, []).append(position)
    return evidence.by_time(
        first
        for first, *later in calls.values()
        if later
        and evidence.times[first]
        > max(_SET_UP_US, 0.01 * evidence.whole_us, _SET_UP_FACTOR * evidence.times[later].max())
    )


def first_call_set_up(evidence: Evidence) -> Claim | None:
    """Where no steps are marked, an operator's first call takes over 10 ms, and twenty times as long as any other."""
    if not (found := set_up_layers(evidence)):
        return None
    message = (
        f"The first call{'s' * (len(found) > 1)} of {counted(len(found), 'operator')} ({evidence.main_types(found)}) "
        f"took {evidence.cost(evidence.time_of(found))}, far more than later ones. That looks like one-off set-up; "
        "record again after a warm-up."
    )
    return Claim(message, found, evidence.time_of(found))


def distorted_times(evidence: Evidence) -> Claim | None:
    """The trace was recorded in a way that does not time the real work: without its kernels or many of them, with
    impossible times, under counters, or while a graph was captured."""
    doubts = evidence.run.noted(DISTORTING)
    return Claim(" ".join(doubts)) if doubts else None


def hides_what_matters(evidence: Evidence) -> bool:
    """Advice would then rank the wrong things, as in a table that has lost most of its heavy layers' time."""
    if distorted_times(evidence):
        return True
    heavy = [position for position, family in enumerate(evidence.families) if family in HEAVY]
    return bool(evidence.run.noted({Code.LAYERS_MISSING})) and evidence.time_of(heavy) < evidence.totals.layers_us / 2


def partial_recording(evidence: Evidence) -> Claim | None:
    """Some steps or kernels are lost, graphs were traced whole, or a table lacks layers. The rest is sound."""
    doubts = evidence.run.noted({Code.STEPS_LOST, Code.FEW_KERNELS_LOST, Code.WHOLE_GRAPHS, Code.LAYERS_MISSING})
    return Claim(" ".join(doubts)) if doubts else None
