"""The names that vLLM, SGLang and TensorRT-LLM give their steps, and the batch that each name describes."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from layerbook.model.batch import DECODE, DRAFT, EMPTY, MIXED, PREFILL, VERIFY, Batch, stage_of

_NUMBER = r"\d{1,15}"
# With q new tokens and k cached and new tokens a request, these are the sums of q, k, q² and qk.
_SUMS = re.compile(rf"sq({_NUMBER})sk({_NUMBER})sqsq({_NUMBER})sqsk({_NUMBER})")
_SGLANG_STAGES = {"EXTEND": PREFILL, "DECODE": DECODE, "MIXED": MIXED, "IDLE": EMPTY, "PREBUILT": EMPTY}


def _with_sums(batch: Batch, sums: list[tuple[int, ...]]) -> Batch:
    """From the four sums of each stage. A new token looks at the cache, at itself and at the new ones before it."""
    new, context, new_squared, new_by_context = map(sum, zip(*sums, strict=True))
    pairs = new_by_context - (new_squared - new) // 2
    return batch._replace(tokens=new, context_tokens=context, attended_pairs=pairs if pairs >= 0 else None)


def _vllm(found: re.Match[str]) -> Batch:
    prefilling, decoding = int(found["prefilling"]), int(found["decoding"])
    batch = Batch(stage_of(prefilling=prefilling, decoding=decoding), prefilling + decoding)
    details = (found["prefill"], found["decode"])
    if all(sums := [_SUMS.fullmatch(detail) for detail in details]):
        return _with_sums(batch, [tuple(map(int, one.groups())) for one in sums if one])
    tokens = [re.match(_NUMBER, detail) for detail in details]
    return batch._replace(tokens=sum(int(one[0]) for one in tokens if one) if all(tokens) else None)


def _older_vllm(found: re.Match[str]) -> Batch:
    """A request that was scheduled before may still be in the middle of its prompt. Only its tokens can tell."""
    new, cached = int(found["new"]), int(found["cached"])
    return Batch(stage_of(prefilling=new, decoding=cached), new + cached)


def _sglang(found: re.Match[str]) -> Batch:
    mode = found["mode"]
    fields = {key: int(value) for key, value in re.findall(rf"(\w+)=({_NUMBER})", found["fields"])}
    stage = VERIFY if "VERIFY" in mode else DRAFT if "DRAFT" in mode else _SGLANG_STAGES.get(mode)
    batch = Batch(stage, fields.get("bs"), fields.get("toks", fields.get("bs") if stage == DECODE else None))
    keys_by_stage = [[f"{prefix}_{name}" for name in ("sq", "sk", "sqsq", "sqsk")] for prefix in "cg"]
    stated = [keys for keys in keys_by_stage if fields.keys() & set(keys)]
    if stated and all(fields.keys() >= set(keys) for keys in stated):
        return _with_sums(batch, [tuple(fields[key] for key in keys) for keys in stated])
    return batch


def _tensorrt_llm(found: re.Match[str]) -> Batch:
    counts = {what: int(count) for count, what in re.findall(rf"({_NUMBER}) ((?:ctx|gen) \w+)", found["counts"])}
    prefilling, decoding = counts.get("ctx reqs", 0), counts.get("gen reqs", 0)
    prompt_tokens = counts.get("ctx tokens", None if prefilling else 0)
    tokens = None if prompt_tokens is None else prompt_tokens + counts.get("gen tokens", decoding)
    return Batch(stage_of(prefilling=prefilling, decoding=decoding), prefilling + decoding, tokens)


_GRAMMARS: tuple[tuple[re.Pattern[str], Callable[[re.Match[str]], Batch]], ...] = (
    (
        re.compile(
            rf"execute_(?:\d+_)?context_(?P<prefilling>{_NUMBER})\((?P<prefill>\w*)\)"
            rf"_generation_(?P<decoding>{_NUMBER})\((?P<decode>\w*)\)"
        ),
        _vllm,
    ),
    (re.compile(rf"execute_new_(?P<new>{_NUMBER})_cached_(?P<cached>{_NUMBER})"), _older_vllm),
    (re.compile(r"step\[(?P<mode>[A-Z][A-Z_0-9]*)(?P<fields>[^\]]*)\]"), _sglang),
    (re.compile(r"\[Executor\] _forward_step(?: \d+)?: (?P<counts>\d+ ctx reqs.*)"), _tensorrt_llm),
)


@lru_cache(maxsize=16_384)
def batch_named(name: str) -> Batch | None:
    """None where this is not the name of a server's step."""
    for pattern, read in _GRAMMARS:
        if found := pattern.match(name[:400]):
            return read(found)
    return None
