"""One layer, or one module, for `layerbook show --layer` and `--module`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from layerbook.analysis.findings import find
from layerbook.analysis.findings.diagnosis import diagnosis
from layerbook.analysis.findings.doubts import undercounted_layers
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.fixes.plan import advice_of
from layerbook.analysis.selection import Branch, subtree
from layerbook.analysis.sources import source_of_layer
from layerbook.cli.printer import Printer
from layerbook.model.kernel_names import short_kernel_name
from layerbook.model.modules import without_repeats
from layerbook.model.run import Run
from layerbook.model.units import counted, human, listed
from layerbook.report.plan import plan_of
from layerbook.report.run_page.layers import column_of

_MOST_ROWS = 10
_MOST_STEPS = 12
_SAID_ELSEWHERE = ("index", "name", "kernel", "min_us", "max_us")


def print_layer(run: Run, positions: list[int]) -> None:
    """The slowest of those that match, and then a list of the others."""
    out, evidence = Printer(), Evidence(run)
    position, *others = evidence.by_time(positions)
    out.line(f"#{run.values('index')[position]} {evidence.names[position]}", "bold")
    _print_share(out, evidence, [position])
    out.line()
    out.table(["", ""], _figures(evidence, position))
    _print_kernels(out, run, [position])
    _print_roof(out, evidence, position)
    _print_spread(out, run, position)
    _print_advice(out, evidence, [position])
    if others:
        out.heading(f"{counted(len(others), f'more {run.rows}')} with such a name")
        _print_slowest(out, evidence, others)


def print_module(run: Run, text: str, positions: list[int]) -> None:
    out, evidence = Printer(), Evidence(run)
    out.line(f"{text}: {evidence.rows(positions)}", "bold")
    _print_share(out, evidence, positions)
    out.line()
    phase_of, whole_us = run.values("phase"), evidence.time_of(positions)
    phases = list(dict.fromkeys(phase_of[position] for position in positions if phase_of[position]))

    def cells(branch: Branch) -> list[str]:
        time_us, own = evidence.time_of(branch.positions), branch.positions
        by_phase_us = [evidence.time_of(one for one in own if phase_of[one] == phase) for phase in phases]
        figures = [f"{len(own):,}", human(time_us, "us"), human(100 * time_us / whole_us if whole_us else None, "pct")]
        return ["  " * branch.depth + branch.label, *figures, *(human(one, "us") for one in by_phase_us)]

    headers = ["Module", f">{run.rows.capitalize()}s", ">Time", ">Share", *(f">{one.capitalize()}" for one in phases)]
    out.table(headers, map(cells, subtree(run, positions)))
    out.heading(f"Slowest {run.rows}s")
    _print_slowest(out, evidence, evidence.by_time(positions))
    _print_kernels(out, run, positions)
    _print_advice(out, evidence, positions)


def _print_share(out: Printer, evidence: Evidence, positions: list[int]) -> None:
    run = evidence.run
    whose = [f"rank {run.membership.rank}"] if run.membership else []
    whose += [f"the kind {run.kind}"] if len(run.steps_of_kind) < len(run.steady_steps) else []
    cost = evidence.cost_of_layers(positions) if evidence.totals.layers_us else "no time"
    out.line(f"It takes {cost}" + f", in {listed(whose)}" * bool(whose) + ".")


def _figures(evidence: Evidence, position: int) -> Iterator[list[str]]:
    run = evidence.run
    for key in run.columns:
        if key not in _SAID_ELSEWHERE and (value := run.values(key)[position]) is not None:
            column = column_of(run, key)
            shown = "/".join(without_repeats(value.split("/"))) if key == "module" else value
            yield [column.label, human(shown, column.unit)]
    if source := source_of_layer(run, evidence.timing, position):
        yield ["Source", f"{source.function} ({source.place})"]


def _print_slowest(out: Printer, evidence: Evidence, positions: list[int]) -> None:
    run = evidence.run
    indices = run.values("index")
    shapes = run.values(next((key for key in ("input_shape", "shape") if run.has(key)), "output_shape"))
    rows = [
        [str(indices[one]), evidence.names[one], shapes[one] or "", human(float(evidence.times[one]), "us")]
        for one in positions[:_MOST_ROWS]
    ]
    if rest := positions[_MOST_ROWS:]:
        rows.append(["", f"({len(rest):,} more)", "", human(evidence.time_of(rest), "us")])
    out.table([">#", "Name", "Shapes" * any(shapes), ">Time"], rows)


def _print_kernels(out: Printer, run: Run, positions: list[int]) -> None:
    indices = set(run.columns["index"][positions].tolist())
    launches: dict[str, float] = defaultdict(float)
    times_us: dict[str, float] = defaultdict(float)
    for part in (part for part in run.layer_kernels if part.layer in indices):
        launches[part.name] += part.launches
        times_us[part.name] += part.duration_us
    if not (names := sorted(times_us, key=times_us.__getitem__, reverse=True)):
        return
    groups = [(short_kernel_name(name), [name]) for name in names[:_MOST_ROWS]]
    groups += [(f"({len(rest):,} more)", rest) for rest in [names[_MOST_ROWS:]] if rest]
    rows = (
        [label, human(sum(launches[one] for one in own), "count"), human(sum(times_us[one] for one in own), "us")]
        for label, own in groups
    )
    out.heading("Kernels" + ", in a mean step" * (run.basis == "step"))
    out.table(["Kernel", ">Launches", ">Time"], rows)


def _print_roof(out: Printer, evidence: Evidence, position: int) -> None:
    roofs, cause = evidence.roofs, diagnosis(evidence, position).strip()
    roof, reached, bound = roofs.roof[position], float(roofs.reached[position]), roofs.bound[position]
    if position in undercounted_layers(evidence):
        text = "Not known, since its DRAM counters are suspect."
    elif not np.isnan(reached):
        peaks = f" ({roof.label}: {human(roof.gflops, 'gflops')}, {human(roof.gb_per_s, 'gb_per_s')})" if roof else ""
        lost = human(float(roofs.lost_us[position]), "us")
        text = f"Bound by {bound}, at {human(100 * reached, 'pct')} of its roof{peaks}. It takes {lost} beyond that."
    elif bound == "cache":
        text = "It beats the memory's bandwidth, so its tensors are in the cache."
    else:
        text = f"Not known, since {'its FLOPs or bytes are not' if roof else roofs.why_none}."
    out.heading("Roof")
    out.line(f"{text} {cause}".strip())


def _print_spread(out: Printer, run: Run, position: int) -> None:
    if "duration_us" in run.samples:
        times_us = run.samples["duration_us"][position]
        out.heading(f"Over {counted(len(times_us), 'steady step')}")
        fastest, median, slowest = (human(float(one), "us") for one in np.percentile(times_us, [0, 50, 100]))
        out.line(f"Fastest {fastest}, median {median}, slowest {slowest}.")
        if len(times_us) <= _MOST_STEPS:
            out.line("In order: " + ", ".join(human(time_us, "us") for time_us in times_us.tolist()))
    elif run.has("min_us"):
        out.heading("Over its steps")
        fastest, slowest = (human(run.values(key)[position], "us") for key in ("min_us", "max_us"))
        out.line(f"Fastest {fastest}, slowest {slowest}.")


def _print_advice(out: Printer, evidence: Evidence, positions: list[int]) -> None:
    """The fixes and the findings that name any of these layers. Their gains are of all the layers that they name."""
    run, advice = evidence.run, advice_of(evidence)
    cards = [card for card in plan_of(evidence).cards if set(positions) & set(advice.in_kind_of(run, card.positions))]
    for card in cards:
        out.heading(f"Fix: {card.title}" + f" (--fix {card.name})" * bool(evidence.timing))
        out.line(f"{card.gain}, over all its {evidence.rows(card.positions)}.")
        for line in card.change:
            out.line(f"    {line}", "cyan")
        out.line(f"Caution: {card.caution}")
    indices = set(run.columns["index"][positions].tolist())
    rules = [one.rule for one in find(evidence) if one.kind != "headline" and indices & set(one.layers)]
    out.line()
    out.line(("" if cards else "No fix is about it. ") + f"Findings that name it: {', '.join(rules) or 'none'}.")
