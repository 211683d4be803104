"""Turns JSON records into the same grid as a CSV file gives."""

from __future__ import annotations

import json
from typing import Any

from layerbook.readers.table.headers import is_header, is_near_header
from layerbook.readers.text.grid import Grid, Row


def grids_from_json(document: Any, depth: int = 0) -> list[Grid]:
    """The tables of layers in a document: lists of records, or one of the layouts that pandas writes."""
    if records := _records(document):
        titles = list({key: None for record in records for key in record})
        if is_header(titles) or is_near_header(titles):
            return [Grid(titles, [Row(None, [_cell(record.get(title)) for title in titles]) for record in records])]
    values = document.values() if isinstance(document, dict) and depth < 3 else ()
    if grids := [grid for value in values for grid in grids_from_json(value, depth + 1)]:
        return grids
    one_record = isinstance(document, dict) and not depth and is_header(list(document))
    return grids_from_json([document], depth + 1) if one_record else []


def _records(document: Any) -> list[dict[str, Any]]:
    if isinstance(document, list):
        return document if all(isinstance(item, dict) for item in document) else []
    if not isinstance(document, dict) or not document:
        return []
    titles, rows = document.get("columns"), document.get("data")
    if isinstance(titles, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        return [dict(zip(map(str, titles), row, strict=False)) for row in rows]
    columns = [list(value.values()) if isinstance(value, dict) else value for value in document.values()]
    if is_header(list(document)) and all(isinstance(c, list) and len(c) == len(columns[0]) for c in columns):
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    return []


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        text = repr(value)
        return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.2340 cannot be taken for 1234
    return value.strip() if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
