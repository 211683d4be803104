"""What the pages about many runs need to know of each."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct

from layerbook.analysis.breakdown import by_family
from layerbook.analysis.findings.doubts import undercounted_layers
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.roofline import Roof
from layerbook.analysis.totals import ENOUGH_COVERAGE, Totals, flops_coverage, inputs_per_s
from layerbook.model.facts import Facts, Value
from layerbook.model.families import HEAVY
from layerbook.model.run import Basis, RowKind

# What can tell the runs of one model apart.
RUN_FACTS = ("framework", "device", "batch_size", "precision", "variant", "rank", "commit", "date")


class Summary(Struct):
    path: str
    basis: Basis
    rows: RowKind
    facts: Facts
    totals: Totals
    inputs_per_s: float | None
    layer_count: int
    family_us: dict[str, float]  # the largest first
    warnings: list[str]
    roof: Roof | None
    suspect_dram: bool
    on_roofline: bool  # FLOPs and bytes are known for most of its time
    training: bool
    heavy_count: int  # of convolutions, matrix products and attention layers, by name: one may have several rows
    distorted: bool  # it was recorded in a way that does not time the real work
    incomplete: bool = False  # it lacks layers that the model has at other batch sizes

    def fact(self, name: str) -> Value | None:
        return self.facts[name].value if name in self.facts else None

    @property
    def model(self) -> str:
        return str(self.fact("model"))

    @property
    def misleading(self) -> bool:
        """Such a run takes no part in sweeps and rankings."""
        return self.distorted or self.incomplete

    @property
    def time_kind(self) -> str:
        """Only times of one kind can be compared."""
        if self.basis == "capture":
            return "whole capture"
        if self.incomplete:
            return "sum of some layers"
        return f"training {self.totals.time_kind}" if self.training else self.totals.time_kind


def summarise(evidence: Evidence) -> Summary:
    run, totals, families = evidence.run, evidence.totals, by_family(evidence.run)
    family_us = zip(families.labels, families.combined("duration_us").tolist(), strict=True)
    return Summary(
        path=run.path,
        basis=run.basis,
        rows=run.rows,
        facts=run.facts,
        totals=totals,
        inputs_per_s=inputs_per_s(run, totals),
        layer_count=run.size,
        family_us={family: time for family, time in family_us if time > 0},
        warnings=[note.text for note in run.notes if note.kind == "warning"],
        roof=evidence.roof if isinstance(evidence.roof, Roof) else None,
        suspect_dram=bool(undercounted_layers(evidence)),
        on_roofline=bool(totals.intensity and totals.gflops_per_s and flops_coverage(run) >= ENOUGH_COVERAGE),
        training="backward" in run.values("phase"),
        heavy_count=len(
            {name for name, family in zip(evidence.names, evidence.families, strict=True) if family in HEAVY}
        ),
        distorted=any(note.kind == "doubt" for note in run.notes),
    )


def title_of(facts: Facts) -> str:
    return describe(facts, ("model", "variant", "device", "batch_size", "rank", "commit"))


def describe(facts: Facts, names: tuple[str, ...]) -> str:
    """Some facts in a few words: `Tesla T4 · batch 8 · fp16`."""
    prefixes = {"batch_size": "batch ", "rank": "rank "}
    return " · ".join(f"{prefixes.get(name, '')}{facts[name].value}" for name in names if name in facts)


def distinct_labels(runs: list[Summary]) -> list[str]:
    """For the runs of one model, the fewest words that tell them apart."""
    differing = tuple(name for name in RUN_FACTS if len({run.fact(name) for run in runs}) > 1)
    if "commit" in differing:
        differing = tuple(name for name in differing if name != "date")
    labels = [describe(run.facts, differing) for run in runs]
    uses = Counter(labels)
    return [label if label and uses[label] == 1 else run.path for label, run in zip(labels, runs, strict=True)]
