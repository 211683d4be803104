"""The parts of the schema that traces and tables share."""

from __future__ import annotations

from typing import Any, Literal, TypeVar

from msgspec import Struct

from layerbook.model.facts import Fact, Facts
from layerbook.model.notes import Code, Note

Target = TypeVar("Target", bound=Struct)
StoredOrigins = dict[str, Literal["estimated", "inferred", "lower bound"]]

_CODES = {code.public_name: code for code in Code}
_BY_KIND = {
    "reading": Code.EXPORTED_READING,
    "limit": Code.EXPORTED_LIMIT,
    "doubt": Code.EXPORTED_DOUBT,
    "warning": Code.EXPORTED_WARNING,
}


class StoredFact(Struct):
    value: str | int | float
    source: Literal["declared", "recorded", "inferred"]


class StoredNote(Struct):
    text: str
    kind: Literal["reading", "limit", "doubt", "warning"] = "reading"
    code: str = ""  # not in format 1


class StoredOperator(Struct):
    name: str
    self_us: float
    total_us: float | None = None
    calls: int | None = None


def converted(record: Struct, target: type[Target]) -> Target:
    """A record as its stored twin, or the reverse. Only the fields that both have pass."""
    shared = set(record.__struct_fields__) & set(target.__struct_fields__)
    values: dict[str, Any] = {name: getattr(record, name) for name in shared}
    return target(**values)


def store_facts(facts: Facts) -> dict[str, StoredFact]:
    return {name: converted(fact, StoredFact) for name, fact in facts.items()}


def restore_facts(facts: dict[str, StoredFact]) -> Facts:
    return {name: converted(fact, Fact) for name, fact in facts.items()}


def store_notes(notes: list[Note]) -> list[StoredNote]:
    return [StoredNote(note.text, note.kind, note.code.public_name) for note in notes]


def restore_notes(notes: list[StoredNote]) -> list[Note]:
    """A note of format 1, or one whose code a later release added, goes by its kind."""
    return [Note(_CODES.get(note.code) or _BY_KIND[note.kind], note.text) for note in notes]
