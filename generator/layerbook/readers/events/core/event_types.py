"""What msgspec decodes events as. It skips all that these types do not name, and parses no argument but the ids."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple, TypedDict

from msgspec import Raw, Struct, defstruct

# Arguments that differ for nearly every event get columns. Without them, most events' other arguments are the same.
IDS = ("External id", "Sequence number", "correlation", "Addr", "wait_on_cuda_event_record_corr_id")
XPROF_CORRELATION = "correlation_id"


class Usual(Struct, tag_field="ph", gc=False):
    """A span or an arrow, as nearly all events are. Its type gives its phase."""


class EventTypes(NamedTuple):
    general: Any  # for any event
    usual: Any  # a tenth quicker, for a piece of the file that has only `Usual` ones
    span: Any  # the one of those that is kept
    time: Any


@cache
def event_types(arguments: tuple[str, ...], time_type: Any) -> EventTypes:
    # msgspec looks for each key from the one before it on, and so is fastest with the order of the file.
    value_types = dict.fromkeys((*IDS, XPROF_CORRELATION), Any) | dict.fromkeys((*arguments, "name"), Raw)
    # An event has few of these keys. A dict costs only for those, where a struct would fill and free a field for each.
    args: Any = TypedDict("args", value_types, total=False)  # type: ignore[misc]
    label: Any = str | int | float | None
    fields: list[Any] = [(name, label, "") for name in ("cat", "name", "pid", "tid")]
    stamp = ("ts", time_type | None, None)
    fields += [stamp, ("dur", float | None, 0.0), ("args", args | list | str | None, None)]
    general = defstruct("Event", [("ph", label, ""), *fields, ("id", Raw, Raw()), ("id2", Raw, Raw())], gc=False)
    span: Any = defstruct("Span", fields, bases=(Usual,), tag="X")
    # Arrows are a third of a GPU's trace. Nothing of them is kept, but a damaged time is reported as for any event.
    arrow_start, arrow_end = (defstruct("Arrow", [stamp], bases=(Usual,), tag=phase) for phase in "sf")
    return EventTypes(general, span | arrow_start | arrow_end, span, time_type)
