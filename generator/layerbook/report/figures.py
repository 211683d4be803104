"""A run's facts and headline figures in words, for its page and for the terminal."""

from __future__ import annotations

import math
from typing import NamedTuple

from layerbook.analysis.breakdown import layers_making
from layerbook.analysis.peak_memory import Peak
from layerbook.analysis.steps import of_the_step, step_mean, step_share, step_share_text
from layerbook.analysis.totals import ENOUGH_COVERAGE, Totals, flops_coverage, is_all_on_gpu
from layerbook.model.facts import FACTS
from layerbook.model.finding import Finding
from layerbook.model.run import Run
from layerbook.model.time_kind import TimeKind
from layerbook.model.units import counted, human, significant

ALWAYS_SHOWN = ("framework", "device", "batch_size")  # even where they were not recorded


class Figure(NamedTuple):
    label: str
    value: str
    remark: str = ""


def gain_text(finding: Finding) -> str:
    """The prediction where there is one. Else the bound, rounded up so that it still holds."""
    if finding.prediction:
        return str(finding.prediction)
    return f"at most {human(math.ceil(finding.max_gain * 100 - 1e-9) / 100, 'ratio')}" if finding.max_gain else ""


def fact_figures(run: Run) -> list[Figure]:
    """The facts, each with its source as the remark."""
    figures = []
    for name, kind in FACTS.items():
        if name in run.facts and name not in ("model", "notes"):
            fact = run.facts[name]
            value = human(fact.value, "us" if name == "latency_us" else "number" if "peak" in name else "text")
            figures.append(Figure(kind.label, value, fact.source))
        elif name in ALWAYS_SHOWN:
            figures.append(Figure(kind.label, "not recorded"))
    return figures


def headline_figures(run: Run, totals: Totals) -> list[Figure]:
    figures = [*_time_figures(run, totals)]
    if totals.inputs_per_s is not None:
        figures.append(Figure("Inputs per second", significant(totals.inputs_per_s), f"from the {_pace(run, totals)}"))
    if totals.layers_us and run.size > 5:
        half, most = layers_making(run, 0.5), layers_making(run, 0.8)
        figures.append(Figure("Half the time is in", counted(half, run.rows), f"four fifths in {most:,}"))
    if totals.flops:
        origin = run.origins.get("flops")
        rate_text = f"at {human(totals.gflops_per_s, 'gflops')}" if totals.gflops_per_s else ""
        if run.rows == "layer" and (coverage := flops_coverage(run)) < ENOUGH_COVERAGE:
            rate_text += f" in {human(100 * coverage, 'pct')} of layer time"
        figures.append(Figure("Work", human(totals.flops, "flops"), ", ".join(filter(None, [origin, rate_text]))))
    if totals.peak_memory_bytes:
        remark = run.origins.get("in_use_bytes", "the most in use at once")
        figures.append(Figure("Peak memory", human(totals.peak_memory_bytes, "bytes"), remark))
    return figures


def _pace(run: Run, totals: Totals) -> str:
    """What throughput is worked out from."""
    if len(run.steady_steps) > 1 and "latency_us" not in run.facts:
        return f"mean step, {human(totals.mean_step_us, 'us')}"
    return TimeKind.of(run.basis, has_wall_time=bool(totals.step_us))


def _time_figures(run: Run, totals: Totals) -> list[Figure]:
    figures = []
    if totals.step_us:
        steps = [step.step_us for step in run.steps_of_kind]
        if run.basis == "capture":
            label, remark = "Capture length", "wall time, no steps marked"
        elif "latency_us" in run.facts:
            label, remark = "Step time", run.facts["latency_us"].source
        elif len(steps) > 1:
            label, remark = (
                "Step time",
                f"median of {len(steps)}: {human(min(steps), 'us')} to {human(max(steps), 'us')}",
            )
        else:
            label, remark = "Step time", "one step" if steps else "recorded"
        figures.append(Figure(label, human(totals.step_us, "us"), remark))
    remark = counted(run.size, run.rows) + (", whole capture" if run.basis == "capture" else "")
    remark += ", in a mean step" if run.has("mean_us") else ""
    if run.stated_total_us and abs(run.stated_total_us - totals.layers_us) > 0.005 * totals.layers_us:
        remark += f"; the file states {human(run.stated_total_us, 'us')}"
    all_on_gpu = is_all_on_gpu(run)
    label = f"GPU time of {run.rows}s" if all_on_gpu else f"Sum of {run.rows}s"
    figures.append(Figure(label, human(totals.layers_us, "us"), remark))
    busy, outside = step_mean(run, "gpu_busy_us"), step_mean(run, "outside_us")
    if run.trace:  # its budget says the rest, and better
        return figures
    if busy and run.step_us:
        figures.append(Figure("GPU busy", human(100 * step_share(run, busy), "pct"), of_the_step(run)))
    elif outside and run.step_us:
        figures.append(Figure("Outside layers", human(outside, "us"), step_share_text(run, outside)))
    elif totals.gpu_us and not all_on_gpu and totals.time_us:
        share = human(100 * totals.gpu_us / totals.time_us, "pct")
        figures.append(
            Figure(
                "GPU time",
                human(totals.gpu_us, "us"),
                f"{share} of the {TimeKind.of(run.basis, has_wall_time=bool(totals.step_us))}",
            )
        )
    return figures


def peak_sentence(peak: Peak | None) -> str:
    """How high the peak of memory is, and when it comes."""
    if not peak:
        return ""
    reserved = f", of {human(peak.reserved_bytes, 'bytes')} reserved" if peak.reserved_bytes else ""
    when = [f"{human(peak.into_step_us, 'us')} into step {peak.step}"] if peak.step is not None else []
    if peak.during:
        phase = {"backward": " of the backward pass", "optimiser": " of the optimiser"}.get(peak.during.phase or "", "")
        when.append(f"in {peak.during.type or peak.during.name}{phase}")
    comes = f" It comes {', '.join(when)}." if when else ""
    at_least = "at least " if peak.is_lower_bound else ""
    return f"At the peak, {at_least}{human(peak.allocated_bytes, 'bytes')} is allocated{reserved}.{comes}"


def largest_holdings(peak: Peak, most: int = 5) -> list[tuple[str, int]]:
    """Owners and their bytes, with the rest as one, so that they still add up to the peak."""
    rest = peak.holdings[most:]
    rows = [(one.owner, one.size_bytes) for one in peak.holdings[:most]]
    if rest:
        rows.append((counted(len(rest), "other"), sum(one.size_bytes for one in rest)))
    return rows
