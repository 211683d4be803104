"""Tells a language model's prefill from its decoding, by the tokens that each step looks up."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from layerbook.model.arrays import NONE, Ints
from layerbook.model.shapes import parse_shapes
from layerbook.model.trace import Label, Trace


class Generation(NamedTuple):
    stage: str  # prefill or decode
    requests: int
    tokens: int  # new ones, of all requests


def looks_up_tokens(label: Label) -> bool:
    return (label.type or "").lower().endswith("embedding")


def generation_by_step(trace: Trace, call_step: Ints, step_count: int) -> list[Generation | None]:
    """All None, unless some steps take one token a request and others take more: only then is there a KV cache."""
    calls = trace.calls
    lookups = np.flatnonzero(calls.label.where(looks_up_tokens) & (call_step != NONE))
    lookups = lookups[np.argsort(calls.start[lookups], kind="stable")]
    found: list[Generation | None] = [None] * step_count
    # A step's first look-up is of its tokens; those of positions come later.
    steps, firsts = np.unique(call_step[lookups], return_index=True)
    for step, call in zip(steps.tolist(), lookups[firsts].tolist(), strict=True):
        match parse_shapes(calls.signature[call].input_shape):
            case (_, (requests, length)):  # the table, and the indices
                found[step] = Generation("decode" if length == 1 else "prefill", requests, requests * length)
    generates = len({one.stage for one in found if one}) == 2 and not calls.has_backward
    return found if generates else [None] * step_count
