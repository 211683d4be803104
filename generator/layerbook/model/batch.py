"""What one step of a language model worked on."""

from __future__ import annotations

from typing import NamedTuple

# The stages of generating. A step with requests in both of the first two is mixed.
PREFILL, DECODE, MIXED = "prefill", "decode", "mixed"
DRAFT, VERIFY = "draft", "verify"  # of speculative decoding
EMPTY = "empty"  # the server had nothing to run
STAGES = (PREFILL, DECODE, MIXED, DRAFT, VERIFY, EMPTY)


class Batch(NamedTuple):
    """Each field is None where the trace does not say."""

    stage: str | None = None
    requests: int | None = None
    tokens: int | None = None  # new ones, of all requests
    context_tokens: int | None = None  # cached and new ones, of all requests: what attention reads
    attended_pairs: int | None = None  # of a new token and one that it looks at, under a causal mask


def stage_of(*, prefilling: int, decoding: int) -> str:
    """By the number of requests in each stage."""
    if prefilling:
        return MIXED if decoding else PREFILL
    return DECODE if decoding else EMPTY


def stage_of_kind(kind: str | None) -> str | None:
    """Where the steps of one stage are of several kinds, each has a name such as `decode-with-sampler`."""
    stage = (kind or "").partition("-")[0]
    return stage if stage in STAGES else None
