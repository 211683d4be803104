"""What sets two runs apart besides their code. The rules are data, because the page "Compare runs" applies them too."""

from __future__ import annotations

from typing import Literal, NamedTuple

from layerbook.model.configuration import Configuration
from layerbook.model.facts import FACTS, Facts, is_named_device

Traits = dict[str, str]  # without those that a run lacks


class Caution(NamedTuple):
    trait: str
    when: Literal["it differs", "both have it and it differs", "both have the same"]
    text: str  # `{base}` and `{new}` stand for the two values


CAUTIONS = (
    Caution("model", "both have it and it differs", "Model differs: {base} against {new}."),
    Caution("work", "it differs", "The base is of {base}, and the new run of {new}."),
    *(
        Caution(name, "it differs", FACTS[name].label + " differs: {base} against {new}.")
        for name in Configuration().conditions
    ),
    Caution("unnamed_device", "both have the same", "The runs do not name their device, so it may differ."),
    Caution(
        "basis",
        "it differs",
        "The basis differs: one run gives a step, the other a whole capture, so times cannot be compared.",
    ),
    Caution("gpu_time", "it differs", "Only one of the runs has GPU time."),
)


def traits_of(facts: Facts, *, model: str | None, basis: str, trains: bool, has_gpu_time: bool) -> Traits:
    configuration = Configuration.of(facts)
    traits = configuration.conditions | {
        "model": model,
        "work": "training" if trains else "inference",
        "unnamed_device": None if is_named_device(configuration.device) else configuration.device or "unknown",
        "basis": basis,
        "gpu_time": "yes" if has_gpu_time else None,
    }
    return {name: str(value) for name, value in traits.items() if value}


def cautions_between(base: Traits, new: Traits) -> list[str]:
    found = []
    for trait, when, text in CAUTIONS:
        before, after = base.get(trait), new.get(trait)
        applies = {
            "it differs": before != after,
            "both have it and it differs": before and after and before != after,
            "both have the same": before and before == after,
        }
        if applies[when]:
            found.append(text.format(base=before or "unknown", new=after or "unknown"))
    return found
