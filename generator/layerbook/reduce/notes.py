"""Says what was done to a trace on its way to a table: nothing is set aside or merged in silence."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from layerbook.model.arrays import NONE, in_order_once, sums_by_group
from layerbook.model.families import HEAVY
from layerbook.model.notes import Code, Note
from layerbook.model.run import Step
from layerbook.model.stepping import Stepping
from layerbook.model.trace import Trace
from layerbook.model.units import counted, human, listed
from layerbook.reduce.first_step import waits_for_other_profilers
from layerbook.reduce.generation import speculates
from layerbook.reduce.kinds import VARIOUS
from layerbook.reduce.layers import LayerTable
from layerbook.reduce.lineup import Lineup
from layerbook.reduce.ownership import NO_OPERATOR

_WORTH_NAMING = 0.005  # of the layers' time
_NOTICEABLE = 0.02  # of a step
_WHY_SET_ASIDE = {"warm-up": "as warm-up", "stub": "as nearly empty", "incomplete": "as incomplete"}


def notes_on_steps(trace: Trace, stepping: Stepping, steps: list[Step]) -> list[Note]:
    notes = []
    if trace.cut_short:
        text = "Only its whole steps count, and even those may lack events that the profiler writes last"
        notes.append(Note(Code.CUT_SHORT, f"The file is cut short. {text}, such as kernels."))
    if stepping.origin == "inferred":
        text = f"Its {len(steps):,} steps are inferred from the way that its calls repeat."
        notes.append(Note(Code.STEPS_INFERRED, f"{text} If that is wrong, declare `steps` in a .meta.yml."))
    if stepping.cut_from is not None:
        text = "Each marked step holds a whole generation, so each pass through the model counts as a step instead."
        notes.append(Note(Code.STEPS_INFERRED, text))
    kinds = Counter(step.kind for step in steps if step.state == "steady")
    if len(kinds) > 1:
        each = listed([f"{kind} ({count:,})" for kind, count in kinds.items()], 10)
        rest = f" There are too many to list, so “{VARIOUS}” blends the rarest." if VARIOUS in kinds else ""
        notes.append(
            Note(Code.SEVERAL_KINDS, f"Its steps are of {len(kinds)} kinds, each with its own layers: {each}.{rest}")
        )
    for state, why in _WHY_SET_ASIDE.items():
        if labels := [step.label for step in steps if step.state == state]:
            notes.append(
                Note(Code.STEPS_SET_ASIDE, f"Set aside {why}: step{'s' * (len(labels) > 1)} {listed(labels)}.")
            )
    if (first := trace.held_back) is not None:
        waited = human(int(trace.work.start[first] - trace.launch_times[first]) / 1000, "us")
        work = f"{trace.traits.accelerator} work"
        text = f"The first step waited {waited} for {work} from before the recording. That wait is left out."
        notes.append(Note(Code.MEANING_OF_TIME, text))
    for place, wait_us in waits_for_other_profilers(trace, stepping).items():
        step = steps[place]
        text = f"Its first collective waited {human(wait_us, 'us')} for other ranks' profilers to start."
        if step.state == "steady":
            notes.append(Note(Code.KERNEL_TIMES, f"{text} That is most of its only step: record several."))
        else:
            notes.append(
                Note(Code.STEPS_SET_ASIDE, f"{text} That is not the model's time, so step {step.label} does not count.")
            )
    if speculates(steps):
        text = "It decodes speculatively, and the trace does not say how many tokens were accepted."
        notes.append(Note(Code.SPECULATION, f"{text} So there is no time per token."))
    if compiler_calls := int(trace.in_compiler.sum()):
        text = f"The compiler's own calls, {compiler_calls:,} of them, count as compilation and are no layers."
        notes.append(Note(Code.COMPILER_CALLS, text))
    outside_us = trace.call_us[(stepping.call_step == NONE) & ~trace.in_compiler]
    if np.nansum(outside_us) > 0:
        amount = f"{counted(len(outside_us), 'call')}, {human(float(np.nansum(outside_us)), 'us')} in all"
        notes.append(Note(Code.OUTSIDE_STEPS, f"Outside all steps, and so in no layer: {amount}."))
    return notes + _beyond_the_capture(trace, stepping) + _profilers_work(trace, stepping)


def _beyond_the_capture(trace: Trace, stepping: Stepping) -> list[Note]:
    """A capture lasts from its first layer to its last, and a program sets its device up before that."""
    runtime, begin, finish = trace.runtime, stepping.begin[0], stepping.finish[0]
    outside_ns = (np.minimum(runtime.end, begin) - runtime.start).clip(0)
    outside_ns += (runtime.end - np.maximum(runtime.start, finish)).clip(0)
    if stepping.origin != "capture" or outside_ns.sum() <= _WORTH_NAMING * (finish - begin):
        return []
    times_us = sums_by_group(runtime.name.codes, outside_ns / 1000, len(runtime.name.values))
    longest = [code for code in np.argsort(-times_us)[:3] if times_us[code] > _WORTH_NAMING * times_us.sum()]
    named = listed([f"{runtime.name.values[code]} ({human(float(times_us[code]), 'us')})" for code in longest])
    text = "The capture lasts from its first layer to its last. That leaves out"
    amount = f"{human(float(times_us.sum()), 'us')} in calls of the runtime before and after"
    return [Note(Code.OUTSIDE_STEPS, f"{text} {amount}, most of it in {named}.")]


def _profilers_work(trace: Trace, stepping: Stepping) -> list[Note]:
    start, end = np.array([(mark.start, mark.end) for mark in stepping.marks]).T
    time_ns = trace.profiler_stalls.covered_ns(start, end)
    is_noticeable = time_ns > _NOTICEABLE * (stepping.finish - stepping.begin)
    if not is_noticeable.any():
        return []
    labels = [mark.label for mark, noticeable in zip(stepping.marks, is_noticeable, strict=True) if noticeable]
    where = "the capture" if stepping.origin == "capture" else f"step{'s' * (len(labels) > 1)} {listed(labels)}"
    time = human(int(time_ns[is_noticeable].sum()) / 1000, "us")
    text = f"The profiler's own work, such as getting a buffer, holds the host up for {time} in {where}."
    return [Note(Code.PROFILERS_WORK, f"{text} The program does not have that wait, and it counts for no layer.")]


def _recomputation(table: LayerTable) -> list[Note]:
    columns = table.columns
    if "recomputation" not in columns.get("phase", ()):
        return []
    again, times_us = columns["phase"] == "recomputation", np.nan_to_num(columns.get("mean_us", columns["duration_us"]))
    share = human(100 * float(times_us[again].sum() / (times_us.sum() or 1)), "pct")
    text = (
        "Activation checkpointing runs forward work again in the backward pass, to save memory. That recomputation "
        f"takes {human(float(times_us[again].sum()), 'us')}, {share} of the layers' time."
    )
    if flops := float(np.nansum(columns["flops"][again])):
        text += f" Its {human(flops, 'flops')} count as work done, but not for MFU."
    return [Note(Code.RECOMPUTATION, text)]


def notes_on_layers(trace: Trace, lineup: Lineup, table: LayerTable) -> list[Note]:
    notes = []
    if lineup.step_count > 1:
        text = f"Sums and shares are means over {lineup.step_count:,} steady steps. A layer's own time is its median."
        notes.append(Note(Code.MEANING_OF_TIME, text))
    if rare := int(table.rare.sum()):
        text = f"{counted(rare, 'layer')} ran in only some of the steps; their time is a mean over all."
        notes.append(Note(Code.RARE_LAYERS, text))
    if resized := int(table.resized.sum()):
        text = "Their most common shapes are shown, and their time, FLOPs and bytes are means."
        notes.append(
            Note(Code.VARYING_SHAPES, f"The shapes of {counted(resized, 'layer')} differ between steps. {text}")
        )
    if lineup.folded:
        text = "There are too many calls for a row each, so calls of one name in one module share a row."
        notes.append(Note(Code.FOLDED_LAYERS, text))
    device = trace.traits.accelerator
    if (devices := len(in_order_once(trace.work.device))) > 1:
        text = f"{devices} {device}s did work. Layers add up all of it; busy and idle time are the busiest {device}'s."
        notes.append(Note(Code.SEVERAL_DEVICES, text))
    if uncounted := _without_formula(trace, table):
        notes.append(Note(Code.NO_FORMULA, f"FLOPs are not known for {uncounted}, so totals and rates leave that out."))
    if NO_OPERATOR in table.columns.get("module", ()):
        text = (
            f"{device} work that no recorded operator or annotation launched stands by its kernel, in “{NO_OPERATOR}”."
        )
        notes.append(Note(Code.NO_OPERATOR, text))
    return notes + _recomputation(table)


def _without_formula(trace: Trace, table: LayerTable) -> str:
    """The heavy layers that have shapes but no FLOPs, the costliest type first: `QLinearConv (4.1 ms)`."""
    columns = table.columns
    if trace.origins.get("flops") != "estimated" or "input_shape" not in columns:
        return ""
    times_us = np.nan_to_num(columns.get("mean_us", columns["duration_us"]))
    by_type: dict[str, float] = defaultdict(float)
    lacks_flops = np.isnan(columns["flops"]) & columns["input_shape"].astype(bool)
    for place in np.flatnonzero(np.isin(columns["family"], HEAVY) & lacks_flops).tolist():
        by_type[columns["type"][place] or columns["name"][place]] += float(times_us[place])
    costly = [kind for kind, time in by_type.items() if time > _WORTH_NAMING * times_us.sum()]
    costly.sort(key=by_type.__getitem__, reverse=True)
    return listed([f"{kind} ({human(by_type[kind], 'us')})" for kind in costly], 5)
