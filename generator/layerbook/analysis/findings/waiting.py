"""Rules about time in which the device does nothing useful."""

from __future__ import annotations

import numpy as np

from layerbook.analysis.findings.evidence import Claim, Evidence, Remedy
from layerbook.analysis.findings.habits import is_compiled
from layerbook.analysis.findings.stalls import WORTH_TELLING, in_function
from layerbook.analysis.graph.edits import ScaleHost, ShortenWaits, edited
from layerbook.analysis.steps import step_mean, step_share, step_share_text
from layerbook.analysis.timing.scales import Scale, edits_of
from layerbook.analysis.timing.timing import Timing
from layerbook.analysis.totals import total
from layerbook.model.arrays import NONE, Floats, sums_by_group
from layerbook.model.parts import Part
from layerbook.model.run import Run
from layerbook.model.trace import SpanRole
from layerbook.model.traits import Framework
from layerbook.model.units import human

_IDLE = 0.10
_OUTSIDE = 0.15
_BETWEEN_LAYERS = (
    "That time goes to the program around the model, to the runtime's dispatch and to the profiler itself; time a run "
    "without the profiler to tell which."
)


def non_gpu_time(evidence: Evidence) -> Claim | None:
    """For 10% of the time, the GPU waits for its work to be launched. In a table: layers spend 10% off the GPU."""
    timing, idling = evidence.timing, evidence.idling
    if not timing or not idling:
        return _idle_without_trace(evidence)
    slices = idling.waiting_for_host & idling.launching
    idle_us = timing.time_us(slices)
    if idle_us < _IDLE * timing.step_us or not idle_us:
        return None
    # After a blocking call the GPU waits for launches too. Launching is the cause only if it would be without those.
    free_launches = ScaleHost(idling.launching, 0)
    unblocked_us = timing.predict_us(ShortenWaits(0))
    if unblocked_us - timing.predict_us(free_launches, ShortenWaits(0)) < WORTH_TELLING * timing.step_us:
        return None
    host_us = timing.per_step(timing.timeline.ns_in(idling.launching & timing.timeline.in_host_steps)) / 1000
    message = (
        f"The {evidence.device} idles between kernels for {human(idle_us, 'us')}, "
        f"{step_share_text(evidence.run, idle_us)}: the host needs {human(host_us, 'us')} to issue them. "
        f"{_advice_on_launching(evidence.run, timing)}"
    )
    lag_us = np.nan_to_num(evidence.run.numbers("host_us") - evidence.times)
    remedy = Remedy("if launching cost nothing", free_launches)
    return Claim(message, _largest_first(lag_us), idle_us, remedy=remedy, slices=slices)


def _largest_first(values: Floats) -> list[int]:
    """The positions of those above 0."""
    return [int(position) for position in np.argsort(-values, kind="stable")[: int((values > 0).sum())]]


def _advice_on_launching(run: Run, timing: Timing) -> str:
    if replayed := float(timing.trace.in_graph.mean()):
        share = human(100 * replayed, "pct")
        advice = f"Graphs already replay {share} of its kernels: cut the host's work around them, or raise the batch."
    elif run.traits.framework != Framework.PYTORCH:
        advice = f"A larger batch, or fewer and larger kernels, would keep the {run.accelerator} fed."
    elif is_compiled(run):
        advice = f"It is compiled already. A larger batch or a captured graph would keep the {run.accelerator} fed."
    else:
        advice = f"A larger batch, a captured graph or a compiler would keep the {run.accelerator} fed."
    return advice + (" Recording stacks slows the host, so check without them first." if timing.has_stacks else "")


def _idle_without_trace(evidence: Evidence) -> Claim | None:
    run = evidence.run
    idle, off = step_mean(run, "gpu_idle_us"), total(run, "non_gpu_us")
    if idle is None and off and off >= _IDLE * evidence.whole_us:
        message = (
            f"Layers spend {evidence.cost(off)}, off the GPU: in launches, in the framework and in the profiler. "
            "Fewer, larger kernels would cut that."
        )
        return Claim(message, _largest_first(np.nan_to_num(run.numbers("non_gpu_us"))), off)
    if not idle or step_share(run, idle) < _IDLE:
        return None
    message = f"The GPU stands idle for {human(idle, 'us')}, {step_share_text(run, idle)}. This file does not show why."
    return Claim(message, (), idle, of_all_steps=True)


def slow_host_call(evidence: Evidence) -> Claim | None:
    """For 5% of the time, the GPU waits for calls that each hold the host for over 1 ms a launch."""
    timing, idling, call_layer = evidence.timing, evidence.idling, evidence.run.call_layer
    if not timing or not idling or call_layer is None:
        return None
    slices = idling.waiting_for_host & idling.slow_calls & timing.timeline.in_steady_steps
    idle_us = timing.time_us(slices)
    if idle_us < WORTH_TELLING * timing.step_us or not idle_us:
        return None
    calls = timing.trace.calls
    held_ns = np.minimum(timing.timeline.stretches(slices).covered_ns(calls.start, calls.end), calls.host_ns.clip(0))
    worst = int(held_ns.argmax())
    label, source = calls.label[worst], timing.source_at(int(calls.thread[worst]), int(calls.start[worst]))
    if label.on_host:
        advice = f"It computes on the CPU; move it to the {evidence.device}, or off the step."
    else:
        advice = (
            "The trace does not show why. In a first call it is set-up, which more warm-up removes; "
            "else look for work on the CPU, allocation or a lock."
        )
    message = (
        f"The {evidence.device} idles for {human(idle_us, 'us')}, {step_share_text(evidence.run, idle_us)}, in a few "
        f"slow calls on the host. The worst, {label.type or label.name}, holds it up for "
        f"{human(int(held_ns[worst]) / 1000, 'us')}."
        f"{in_function(source, ' It is called from')} {advice}"
    )
    remedy = Remedy("without those delays", ScaleHost(idling.slow_calls, 0))
    positions = _largest_first(sums_by_group(call_layer, held_ns, evidence.run.size))
    return Claim(message, positions, idle_us, remedy=remedy, source=source, slices=slices)


def outside_layers(evidence: Evidence) -> Claim | None:
    """15% of the time lies between layers; on a GPU, it idles for 10% in stretches of Python of over 0.5 ms."""
    run, timing, idling = evidence.run, evidence.timing, evidence.idling
    if not timing:
        outside_us = step_mean(run, "outside_us")
        if not outside_us or step_share(run, outside_us) < _OUTSIDE:
            return None
        message = f"No layer is running for {human(outside_us, 'us')}, {step_share_text(run, outside_us)}."
        return Claim(f"{message} {_BETWEEN_LAYERS}", (), outside_us, of_all_steps=True)

    cause = idling.own_python if idling else timing.in_part(Part.PYTHON)
    slices = cause & timing.in_part(Part.PYTHON) & timing.timeline.in_steady_steps
    outside_us = timing.time_us(slices)
    if outside_us < (_IDLE if idling else _OUTSIDE) * timing.step_us or not outside_us:
        return None
    sources = timing.sources(slices)
    source = sources[0].source if sources else None
    amount = f"{human(outside_us, 'us')}, {step_share_text(run, outside_us)}"
    where = f" The most, {human(sources[0].time_us, 'us')}, is in {source.function} ({source.place})." if source else ""
    idles = f"The {evidence.device} idles for {amount}"
    if idling and not len(timing.trace.runtime) and (timing.trace.calls.thread == NONE).all():
        message = f"{idles}. The trace has nothing of the host; record its API calls to see why."
    elif idling:
        option = run.traits.option_for_stacks
        wish = f" Record with {option} to see where." if option and not timing.has_stacks else ""
        message = (
            f"{idles}, while the host is in long stretches of code that calls no operator.{where} "
            f"Shorten that code, or run it while the {evidence.device} has work queued.{wish}"
        )
    else:
        message = f"No layer is running for {amount}.{where} {_between_layers(timing, outside_us)}"
    remedy = Remedy("without that time", ScaleHost(cause, 0))
    return Claim(message, (), outside_us, remedy=remedy, source=source, slices=slices)


def _between_layers(timing: Timing, outside_us: float) -> str:
    """Where the program was timed with no profiler too, there is no need to guess at the profiler's part."""
    if not timing.timed_step_us:
        return _BETWEEN_LAYERS
    in_python = timing.in_part(Part.PYTHON)
    unprofiled = timing.unprofiled
    left_us = timing.step_us_of(unprofiled) - timing.step_us_of(edited(unprofiled, [ScaleHost(in_python, 0)]))
    return (
        f"Without the profiler it is about {human(min(left_us, outside_us), 'us')}, which goes to the program around "
        "the model and to the runtime's dispatch."
    )


def late_rank(evidence: Evidence) -> Claim | None:
    """This rank waits for others, and a replay of the whole job is 5% shorter without that."""
    job = evidence.run.membership
    if not job or not job.prediction or job.is_straggler or not job.wait_us:
        return None
    message = f"This rank waits for others for {human(job.wait_us, 'us')} a step, in collectives. {job.verdict}"
    return Claim(f"{message} Until that is mended, fixes on this rank buy little.", prediction=job.prediction)


def exposed_communication(evidence: Evidence) -> Claim | None:
    """For 5% of the time, collectives run with no other kernel or operator beside them."""
    run, timing = evidence.run, evidence.timing
    exposed_us = timing.budget[Part.COMMUNICATION] if timing else step_mean(run, "exposed_comm_us")
    if not exposed_us or step_share(run, exposed_us) < WORTH_TELLING:
        return None
    all_us = step_mean(run, "comm_us")
    if timing and all_us is None:
        all_us = timing.time_us(timing.timeline.in_spans(SpanRole.COMMUNICATING, timing.trace.spans.thread))
    all_us = max(all_us or 0, exposed_us)
    job = run.membership
    if job and job.prediction and (job.wait_us or 0) > all_us / 2:
        return None  # sending less would not help, and `late_rank` says what would
    if job and job.is_in_pipeline:  # a stage waits for the others' work, which no overlap hides
        amount = f"{human(exposed_us, 'us')}, {step_share_text(run, exposed_us)}"
        message = f"For {amount}, this stage of a pipeline does nothing but communicate or wait. {job.verdict}"
        return Claim(message, (), exposed_us, of_all_steps=True)
    then = (
        "send less: most of it overlaps with compute already"
        if exposed_us < all_us / 2
        else "overlap it with compute, or send less"
    )
    if job and job.wait_us is not None:
        advice = f"{human(job.wait_us, 'us')} of that is waiting for other ranks. For the rest, {then}."
    else:
        advice = (
            "One rank cannot tell transfer from waiting for a late one, so first give Layerbook the folder of all "
            f"ranks. If none is late, {then}."
        )
    message = (
        f"For {human(exposed_us, 'us')}, {step_share_text(run, exposed_us)}, this rank does nothing but communicate, "
        f"out of {human(all_us, 'us')} of communication in all. {advice}"
    )
    talking = evidence.by_time(
        p for p, family in enumerate(evidence.families) if family == "communication" and evidence.times[p]
    )
    if not timing:
        return Claim(message, talking, exposed_us, of_all_steps=True)
    remedy = Remedy("with communication hidden", *edits_of([Scale("communication", 0)], timing.trace))
    return Claim(message, talking, exposed_us, remedy=remedy, slices=timing.in_part(Part.COMMUNICATION))
