"""From a format's timeline to a run."""

from __future__ import annotations

import numpy as np

from layerbook.model.errors import TraceError
from layerbook.model.layers import make_layers
from layerbook.model.run import Capture, Floats, Ints, LayerKernel, Note, Run, Step
from layerbook.model.units import counted, human, listed
from layerbook.readers.events.core import gpu, medians, steps
from layerbook.readers.events.core.coverage import host_covered_us
from layerbook.readers.events.core.timeline import Calls, Mark, Timeline, Work
from layerbook.readers.source import Source


def assemble(timeline: Timeline, source: Source, *, cut_short: bool) -> Run:
    calls, notes = timeline.calls, timeline.notes
    work = timeline.work if timeline.work and not timeline.work.is_copy.all() else None
    if work:
        gpu.adopt_orphans(calls, work)
    if not calls.labels:
        raise TraceError(
            "the file is cut short before any layer ran" if cut_short else "it holds no operators or kernels"
        )
    marks, call_step, stepped = _find_steps(timeline, source)
    if cut_short and not stepped:
        raise TraceError("the file is cut short, and holds no whole step to save; copy or record it again")
    host_us = calls.host_ns / 1000
    gpu_us = np.bincount(work.call, (work.end - work.start) / 1000, len(host_us)).astype(float) if work else None
    on_host = np.array([label.on_host for label in calls.labels])
    time_us = host_us if gpu_us is None else np.where(on_host, host_us, gpu_us)

    table = _step_table(timeline, work, marks, call_step, time_us)
    if stepped:
        counts = np.bincount(call_step[call_step >= 0], minlength=len(marks))
        step_us = np.array([step.step_us for step in table])
        cold = timeline.cold_start or not timeline.marks
        for step, state in zip(
            table, steps.states(step_us, counts, source.warmup_steps, cold=cold, cut_short=cut_short), strict=True
        ):
            step.state = state
    steady = np.array([step.state == "steady" for step in table])
    place = np.append(np.where(steady, np.cumsum(steady) - 1, -1), -1)
    lineup = medians.line_up(calls, place[call_step], int(steady.sum()))

    samples = {"duration_us": lineup.samples(time_us)} | ({"host_us": lineup.samples(host_us)} if work else {})
    columns = medians.label_columns(calls, lineup) | medians.measure_columns(calls, lineup)
    columns |= {key: np.median(matrix, axis=1) for key, matrix in samples.items()}
    if lineup.step_count > 1:
        columns |= {"min_us": samples["duration_us"].min(axis=1), "max_us": samples["duration_us"].max(axis=1)}
    layer_kernels: list[LayerKernel] = []
    if work and gpu_us is not None:
        layer_kernels, columns["kernel"] = medians.kernels_by_layer(work, lineup)
        columns |= _gpu_columns(work, lineup, gpu_us)
    if gpu.NO_OPERATOR in columns["module"]:
        notes.append(Note(f"GPU work that no recorded operator launched stands by its kernel, in “{gpu.NO_OPERATOR}”."))
    notes += _sum_note(samples["duration_us"])
    layers = make_layers(columns)
    if any(note.kind == "doubt" for note in notes):  # work over a time that is not the work's would mislead
        layers.pop("gflops_per_s", None)
    kernels = gpu.kernel_table(work) if work else []
    return Run(
        format=timeline.format,
        producer=timeline.producer,
        basis="step" if stepped else "capture",
        columns=layers,
        facts=timeline.facts,
        origins=timeline.origins,
        capture=Capture(
            steps=sum(step.state in ("steady", "warm-up") for step in table) if stepped and timeline.marks else None,
            operator_us=sum(operator.self_us for operator in timeline.operators) if timeline.operators else None,
            kernel_us=sum(kernel.duration_us for kernel in kernels) if kernels else None,
            kernel_launches=sum(kernel.launches or 0 for kernel in kernels) if kernels else None,
        ),
        operators=timeline.operators,
        kernels=kernels,
        layer_kernels=layer_kernels,
        steps=table,
        samples=samples if lineup.step_count > 1 else {},
        step_us=float(np.median([step.step_us for step in table if step.state == "steady"])),
        peak_memory_bytes=timeline.peak_memory_bytes,
        notes=[*_step_notes(table, lineup, time_us[call_step < 0], cut_short=cut_short), *notes],
    )


def _find_steps(timeline: Timeline, source: Source) -> tuple[list[Mark], Ints, bool]:
    """The steps and each call's step. A trace without steps is treated as one, the whole capture."""
    calls = timeline.calls
    marks = sorted(timeline.marks, key=lambda mark: mark.start)
    if not marks and source.steps:
        marks = steps.split_evenly(calls, source.steps)
    if marks:
        call_step = steps.step_of(marks, calls.start, calls.track)
        if timeline.work and timeline.work.launched_earlier is not None and not timeline.work.is_copy.all():
            call_step[timeline.work.call[timeline.work.launched_earlier]] = -1
        if (call_step >= 0).any():
            return marks, call_step, True
    return [Mark("capture", int(calls.start.min()), int(calls.end.max()))], np.zeros(len(calls.labels), np.int64), False


def _step_table(
    timeline: Timeline, work: Work | None, marks: list[Mark], call_step: Ints, time_us: Floats
) -> list[Step]:
    begin, finish = steps.windows(marks, work, call_step[work.call] if work else call_step[:0])
    sums = np.bincount(call_step + 1, np.nan_to_num(time_us), len(marks) + 1)[1:].tolist()
    spans = zip(marks, ((finish - begin) / 1000).tolist(), sums, strict=True)
    table = [Step(mark.label, "steady", step_us, layers_us) for mark, step_us, layers_us in spans]
    if work:
        timeline.notes += gpu.add_activity(table, work, begin, finish)
    else:
        _add_time_outside(table, timeline.calls, begin, finish, concurrent=steps.overlapping(marks))
    return table


def _add_time_outside(table: list[Step], calls: Calls, begin: Ints, finish: Ints, *, concurrent: bool) -> None:
    covered = [step.layers_us for step in table] if concurrent else host_covered_us(calls, begin, finish)
    for step, inside in zip(table, covered, strict=True):
        step.outside_us = max(0.0, round(step.step_us - inside, 3))


def _gpu_columns(work: Work, lineup: medians.Lineup, gpu_us: Floats) -> dict[str, Floats]:
    launches = np.bincount(work.call[~work.is_copy], minlength=len(gpu_us)).astype(np.float64)
    columns = {key: np.median(lineup.samples(v), axis=1) for key, v in (("gpu_us", gpu_us), ("launches", launches))}
    if work.occupancy_pct is not None:
        layer = lineup.layer[work.call]
        kept, durations = layer >= 0, (work.end - work.start) / 1000
        columns["occupancy_pct"] = gpu.weighted_means(
            layer[kept], work.occupancy_pct[kept], durations[kept], len(lineup.examples)
        )
    return columns


def _sum_note(samples: Floats) -> list[Note]:
    of_medians, of_step = float(np.nansum(np.median(samples, axis=1))), float(np.median(np.nansum(samples, axis=0)))
    if abs(of_step - of_medians) <= 0.05 * of_step:
        return []
    medians, typical = human(of_medians, "us"), human(of_step, "us")
    sums = f"the layers' medians add up to {medians}, but the layers of a typical step to {typical}"
    return [Note(f"Delays strike different layers in each step, so {sums}.")]


def _step_notes(table: list[Step], lineup: medians.Lineup, stray_us: Floats, *, cut_short: bool) -> list[Note]:
    notes = []
    if cut_short:
        notes.append(Note("The file is cut short. Only its whole steps count, and even those may lack events "
                          "that the profiler writes last, such as GPU kernels.", "warning"))  # fmt: skip
    if lineup.step_count > 1:
        notes.append(Note(f"Each layer's time is its median over {lineup.step_count} steady steps."))
        present = np.median(lineup.samples(np.ones(len(lineup.layer))), axis=1)
        if rare := int((present < 1).sum()):
            notes.append(Note(f"{counted(rare, 'layer')} ran in half of the steps or fewer, which their medians hide."))
    for state, why in (("warm-up", "as warm-up"), ("stub", "as nearly empty"), ("incomplete", "as incomplete")):
        if labels := [step.label for step in table if step.state == state]:
            notes.append(Note(f"Set aside {why}: step{'s' * (len(labels) > 1)} {listed(labels)}."))
    if np.nansum(stray_us) > 0:
        time = human(float(np.nansum(stray_us)), "us")
        notes.append(Note(f"Outside all steps, and so in no layer: {counted(len(stray_us), 'call')}, {time} in all."))
    if lineup.folded:
        notes.append(Note("There are too many calls for a row each, so calls of one name in one module share a row."))
    return notes
