"""The host's side of a PyTorch trace, as plain columns."""

from __future__ import annotations

from typing import Any

from layerbook.model.codes import Coded
from layerbook.readers.events.core.table import Events
from layerbook.readers.events.pytorch import vocabulary
from layerbook.readers.operators.table import Arguments, Operators
from layerbook.readers.ranges.runtime import ApiCalls


def operators_of(events: Events) -> Operators:
    rows = events.spans(vocabulary.is_operator)
    details = Coded(list(range(len(events.details))), events.detail).take(rows)
    arguments = details.map(lambda detail: arguments_in(events.detail_args(detail)) if detail else None)
    return Operators(**vars(events.ranges(rows)), sequence=events.sequence[rows], arguments=arguments)


def api_calls_of(events: Events) -> ApiCalls:
    rows = events.spans(vocabulary.is_api_call)
    return ApiCalls(**vars(events.ranges(rows)), correlation=events.correlation[rows])


def arguments_in(args: dict[str, Any]) -> Arguments:
    def listed(key: str) -> list[Any]:
        return found if isinstance(found := args.get(key), list) else []

    return Arguments(
        sizes=listed("Input Dims") or listed("Input dims"),
        types=listed("Input type"),
        strides=listed("Input Strides"),
        values=listed("Concrete Inputs"),
    )
