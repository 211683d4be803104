"""Makes the run of a trace."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from layerbook.model.arrays import Floats, places_among, through
from layerbook.model.columns import COLUMNS
from layerbook.model.errors import TraceError
from layerbook.model.kernel_names import short_kernel_name
from layerbook.model.layers import make_layers
from layerbook.model.notes import DISTORTING, Code, Note
from layerbook.model.run import Capture, Run, Step
from layerbook.model.trace import Calls, Signature, Trace
from layerbook.model.units import counted, human, listed
from layerbook.reduce.activity import step_rows
from layerbook.reduce.kernels import kernel_rows, kernels_by_layer, mean_occupancy
from layerbook.reduce.lineup import Lineup, line_up
from layerbook.reduce.memory import memory_by_call
from layerbook.reduce.ownership import NO_OPERATOR, with_owned_work
from layerbook.reduce.states import states
from layerbook.reduce.steps import find_steps


def reduce_trace(trace: Trace, step_count: int | None, warm_up: int | None) -> Run:
    trace = with_owned_work(trace)
    calls, work, notes, cut_short = trace.calls, trace.work, list(trace.notes), trace.cut_short
    if not len(calls):
        raise TraceError(
            "the file is cut short before any layer ran" if cut_short else "it holds no operators or kernels"
        )
    stepping = find_steps(trace, step_count)
    stepped, call_step = stepping.origin != "capture", stepping.call_step
    if cut_short and not stepped:
        raise TraceError("the file is cut short, and holds no whole step to save; copy or record it again")
    table = step_rows(trace, stepping)
    if (devices := len(np.unique(work.device))) > 1:
        text = f"{devices} GPUs did work. Layers add up all of it; busy and idle time are the busiest GPU's."
        notes.append(Note(Code.SEVERAL_DEVICES, text))
    if stepped:
        counts = np.bincount(call_step[call_step >= 0], minlength=len(table))
        step_us = np.array([step.step_us for step in table])
        cold = trace.cold_start or not trace.marks
        for step, state in zip(table, states(step_us, counts, warm_up, cold=cold, cut_short=cut_short), strict=True):
            step.state = state
    steady = np.array([step.state == "steady" for step in table])
    lineup = line_up(calls, through(places_among(steady), call_step), int(steady.sum()))
    samples = {"duration_us": lineup.samples(trace.call_us)} | (
        {"host_us": lineup.samples(trace.host_us)} if work else {}
    )
    columns = _label_columns(calls, lineup)
    for key, values in memory_by_call(trace).items():
        columns[key] = np.median(lineup.samples(values, COLUMNS[key].combine), axis=1)
    columns |= {key: np.median(matrix, axis=1) for key, matrix in samples.items()}
    if lineup.step_count > 1:
        columns |= {"min_us": samples["duration_us"].min(axis=1), "max_us": samples["duration_us"].max(axis=1)}
    layer_kernels = kernels_by_layer(work, lineup)
    if work:
        columns["kernel"] = [None] * len(lineup.examples)
        for part in sorted(layer_kernels, key=lambda part: (part.duration_us, part.name)):
            columns["kernel"][part.layer] = short_kernel_name(part.name)
        launches = np.bincount(work.call[~work.is_copy], minlength=len(calls)).astype(np.float64)
        for key, values in (("gpu_us", trace.device_us), ("launches", launches)):
            columns[key] = np.median(lineup.samples(values), axis=1)
        columns["occupancy_pct"] = mean_occupancy(work, lineup.layer[work.call], len(lineup.examples))
    if NO_OPERATOR in columns["module"]:
        text = f"GPU work that no recorded operator launched stands by its kernel, in “{NO_OPERATOR}”."
        notes.append(Note(Code.NO_OPERATOR, text))
    notes += _sum_note(samples["duration_us"])
    layers = make_layers(columns)
    if any(note.code in DISTORTING for note in notes):  # work over a time that is not the work's would mislead
        layers.pop("gflops_per_s", None)
    kernels = kernel_rows(work)
    return Run(
        format=trace.format,
        producer=trace.producer,
        basis="step" if stepped else "capture",
        columns=layers,
        facts=trace.facts,
        origins=trace.origins,
        capture=Capture(
            steps=sum(step.state in ("steady", "warm-up") for step in table) if stepped and trace.marks else None,
            operator_us=sum(operator.self_us for operator in trace.operators) if trace.operators else None,
            kernel_us=sum(kernel.duration_us for kernel in kernels) if kernels else None,
            kernel_launches=sum(kernel.launches or 0 for kernel in kernels) if kernels else None,
        ),
        operators=trace.operators,
        kernel_rows=kernels,
        layer_kernels=layer_kernels,
        step_rows=table,
        samples=samples if lineup.step_count > 1 else {},
        step_us=float(np.median([step.step_us for step in table if step.state == "steady"])),
        peak_memory_bytes=trace.peak_memory_bytes,
        notes=[*_step_notes(table, lineup, trace.call_us[call_step < 0], cut_short=cut_short), *notes],
        trace=trace,
    )


def _label_columns(calls: Calls, lineup: Lineup) -> dict[str, Any]:
    labels = calls.label.take(lineup.examples).tolist()
    seen: Counter[str] = Counter()
    names = []
    for label in labels:
        seen[label.name] += 1
        names.append(label.name if seen[label.name] == 1 else f"{label.name} #{seen[label.name]}")
    columns: dict[str, Any] = {
        "name": names,
        "type": [label.type for label in labels],
        "family": [label.work_family for label in labels],
        "module": [label.module for label in labels],
    }
    if {label.phase for label in labels} - {None, "forward"}:
        columns["phase"] = [label.phase for label in labels]
    if lineup.folded:  # calls that share a row need not share their shapes
        return columns | {"calls": np.median(lineup.samples(np.ones(len(calls))), axis=1)}
    signatures = calls.signature.take(lineup.examples).tolist()
    return columns | {key: [getattr(one, key) for one in signatures] for key in Signature._fields}


def _sum_note(samples: Floats) -> list[Note]:
    of_medians, of_step = float(np.nansum(np.median(samples, axis=1))), float(np.median(np.nansum(samples, axis=0)))
    if abs(of_step - of_medians) <= 0.05 * of_step:
        return []
    medians, typical = human(of_medians, "us"), human(of_step, "us")
    sums = f"the layers' medians add up to {medians}, but the layers of a typical step to {typical}"
    return [Note(Code.MEANING_OF_TIME, f"Delays strike different layers in each step, so {sums}.")]


def _step_notes(table: list[Step], lineup: Lineup, stray_us: Floats, *, cut_short: bool) -> list[Note]:
    notes = []
    if cut_short:
        notes.append(Note(Code.CUT_SHORT, "The file is cut short. Only its whole steps count, and even those may lack "
                          "events that the profiler writes last, such as GPU kernels."))  # fmt: skip
    if lineup.step_count > 1:
        notes.append(
            Note(Code.MEANING_OF_TIME, f"Each layer's time is its median over {lineup.step_count} steady steps.")
        )
        present = np.median(lineup.samples(np.ones(len(lineup.layer))), axis=1)
        if rare := int((present < 1).sum()):
            notes.append(
                Note(
                    Code.RARE_LAYERS,
                    f"{counted(rare, 'layer')} ran in half of the steps or fewer, which their medians hide.",
                )
            )
    for state, why in (("warm-up", "as warm-up"), ("stub", "as nearly empty"), ("incomplete", "as incomplete")):
        if labels := [step.label for step in table if step.state == state]:
            notes.append(
                Note(Code.STEPS_SET_ASIDE, f"Set aside {why}: step{'s' * (len(labels) > 1)} {listed(labels)}.")
            )
    if np.nansum(stray_us) > 0:
        time = human(float(np.nansum(stray_us)), "us")
        notes.append(
            Note(
                Code.OUTSIDE_STEPS,
                f"Outside all steps, and so in no layer: {counted(len(stray_us), 'call')}, {time} in all.",
            )
        )
    if lineup.folded:
        notes.append(
            Note(
                Code.FOLDED_LAYERS,
                "There are too many calls for a row each, so calls of one name in one module share a row.",
            )
        )
    return notes
