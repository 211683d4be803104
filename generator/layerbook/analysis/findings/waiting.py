"""Rules about time in which the device does nothing useful."""

from __future__ import annotations

import numpy as np

from layerbook.analysis.findings.evidence import Claim, Evidence
from layerbook.analysis.steps import step_mean, step_share, step_share_text
from layerbook.analysis.totals import total
from layerbook.model.units import counted, human, significant

_IDLE = 0.10
_OUTSIDE = 0.15
_WORTH_TELLING = 0.05
_TINY_US = 5
_MANY = 100


def non_gpu_time(evidence: Evidence) -> Claim | None:
    """10% of the time is spent off the GPU, or the GPU stands idle for it."""
    run = evidence.run
    idle, off = step_mean(run, "gpu_idle_us"), total(run, "non_gpu_us")
    if idle is None and off and off >= _IDLE * evidence.whole_us:
        message = (
            f"Layers spend {evidence.cost(off)}, off the GPU: in launches, in the framework and in the profiler. "
            "Fewer, larger kernels would cut that."
        )
        each = np.nan_to_num(run.numbers("non_gpu_us"))
        return Claim(message, np.argsort(-each, kind="stable")[: int((each > 0).sum())].tolist(), off)
    if not idle or step_share(run, idle) < _IDLE:
        return None
    message = f"The GPU stands idle for {human(idle, 'us')}, {step_share_text(run, idle)}."
    host, launches = total(run, "host_us"), total(run, "launches")
    if not host or not launches:
        return Claim(f"{message} It is waiting for the host.", (), idle, of_all_steps=True)
    lag = np.nan_to_num(run.numbers("host_us") - evidence.times)
    message += f" The host spends {human(host, 'us')} in operators to launch {counted(launches, 'kernel')}."
    if lag.clip(0).sum() > 0.25 * idle:
        message += " A larger batch, a captured graph or a compiler would keep the GPU fed."
    else:
        message += " That does not explain it: look at what runs between operators, such as Python and data loading."
    return Claim(message, np.argsort(-lag, kind="stable")[: int((lag > 0).sum())].tolist(), idle, of_all_steps=True)


def outside_layers(evidence: Evidence) -> Claim | None:
    """Without GPU kernels, 15% of the time lies between layers."""
    run = evidence.run
    outside = step_mean(run, "outside_us")
    if not outside or step_share(run, outside) < _OUTSIDE:
        return None
    message = (
        f"No layer is running for {human(outside, 'us')}, {step_share_text(run, outside)}. That time goes to the "
        "program around the model, to the runtime's dispatch and to the profiler itself; time a run without the "
        "profiler to tell which."
    )
    return Claim(message, (), outside, of_all_steps=True)


def exposed_communication(evidence: Evidence) -> Claim | None:
    """For 5% of the time, collectives run with no other kernel beside them."""
    run = evidence.run
    exposed = step_mean(run, "exposed_comm_us")
    if not exposed or step_share(run, exposed) < _WORTH_TELLING:
        return None
    talking = (p for p, family in enumerate(evidence.families) if family == "communication" and evidence.times[p])
    message = (
        f"For {human(exposed, 'us')}, {step_share_text(run, exposed)}, the GPU does "
        f"nothing but communicate, out of {human(step_mean(run, 'comm_us'), 'us')} of communication in all. "
        "That includes waiting for slower ranks. Overlap it with compute, or send less."
    )
    return Claim(message, evidence.by_time(talking), exposed, of_all_steps=True)


def tiny_kernels(evidence: Evidence) -> Claim | None:
    """A hundred launches or more, and at least a third of all, are of kernels under 5 µs that take 5% of the time."""
    run = evidence.run
    parts = [
        (evidence.positions[part.layer], part.launches, part.duration_us)
        for part in run.layer_kernels
        if not part.name.startswith("Mem")
    ]
    if run.rows == "kernel":
        parts = [(p, count, evidence.times[p]) for p, count in enumerate(run.values("launches")) if count]
    tiny = [part for part in parts if part[2] < _TINY_US * part[1]]
    launches, all_launches = (sum(part[1] for part in some) for some in (tiny, parts))
    time = float(sum(part[2] for part in tiny))
    if launches < max(_MANY, all_launches / 3) or time < _WORTH_TELLING * evidence.whole_us:
        return None
    message = (
        f"{significant(launches)} of {significant(all_launches)} launches are of kernels under {_TINY_US} µs, too "
        f"short to fill a GPU. They take {evidence.cost(time)}, besides the cost of launching them. Fuse them."
    )
    return Claim(message, evidence.by_time({part[0] for part in tiny}), time)
