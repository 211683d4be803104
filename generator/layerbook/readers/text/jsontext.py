"""Whole JSON documents, for formats that are small by nature."""

from __future__ import annotations

import json
import re
from typing import Any

from layerbook.model.errors import TraceError
from layerbook.model.limits import NESTING

_STRING = r'"(?:[^"\\]|\\.)*+"'
_EDITED = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])", re.DOTALL)
_SURROGATE = re.compile(r"(\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|\\u[dD][89a-fA-F]..")


def looks_like_json(head: str) -> bool:
    return bool(re.match(r'(?:\s|//[^\n]*+|/\*.*?\*/)*+(?:\{\s*(?:["}/]|$)|\[\s*(?:[\[{\]/]|$))', head, re.DOTALL))


def parse_json(text: str) -> Any:
    """One document, or a list of them where several follow each other, as in JSON Lines."""
    NESTING.check(nesting_depth(text))
    text = without_lone_surrogates(text)
    try:
        return _documents(text)
    except ValueError:
        pass
    # People leave comments and trailing commas in files that they edit. Line numbers stay as they were.
    text = _EDITED.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    try:
        return _documents(_TRAILING_COMMA.sub(lambda match: match[1] or "", text))
    except json.JSONDecodeError as error:
        cause = "the JSON is cut short" if error.pos >= len(error.doc.rstrip()) else f"invalid JSON: {error.msg}"
        raise TraceError(cause, error.lineno) from None
    except ValueError:
        raise TraceError("invalid JSON: a number is too long") from None


def without_lone_surrogates(text: str) -> str:
    """Half of an escaped pair decodes to a character that cannot be written out again."""
    return _SURROGATE.sub(lambda match: match[1] or "\ufffd", text)


def nesting_depth(text: str) -> int:
    import numpy as np  # the helpers that decode a large trace start without it

    codes = np.frombuffer(re.sub(rf'{_STRING}|[^\[\]{{}}"]+', "", text).encode(), np.uint8)
    changes = np.isin(codes, list(b"[{")).astype(np.int8) - np.isin(codes, list(b"]}"))
    return int(changes.cumsum(dtype=np.int32).max(initial=0))


def _documents(text: str) -> Any:
    decoder = json.JSONDecoder(strict=False)
    space = re.compile(r"\s*")
    documents: list[Any] = []
    position = len(text) - len(text.lstrip())
    while position < len(text) or not documents:
        document, position = decoder.raw_decode(text, position)
        documents.append(document)
        position = match.end() if (match := space.match(text, position)) else position
    return documents[0] if len(documents) == 1 else documents
