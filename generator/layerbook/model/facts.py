"""The fixed list of facts that describe a run. Nothing else about its machine or author is published."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

Origin = Literal["declared", "recorded", "inferred"]
Value = str | int | float


class Fact(Struct, frozen=True):
    value: Value
    source: Origin


Facts = dict[str, Fact]


def _text(text: str) -> str:
    return text.strip()


def _whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,15}", text.strip()) or int(text) < least:
            raise ValueError(f"a whole number, {least} or more")
        return int(text)

    return parse


def _positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 1e-9 < number < 1e18:
        raise ValueError("a plain number above 0, with no unit")
    return number


def _date(text: str) -> str:
    try:
        moment = datetime.datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError("a date such as 2026-03-31 or 2026-03-31T14:30") from None
    if moment.tzinfo:  # in UTC, so that dates sort as text
        moment = moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")


class FactKind(Struct, frozen=True):
    name: str
    label: str
    parse: Callable[[str], Value]
    meaning: str


_KINDS = (
    FactKind("model", "Model", _text, "The model's name. Runs that share it stand together."),
    FactKind("framework", "Framework", _text, "The framework or runtime."),
    FactKind("device", "Device", _text, "The device's name. Speed is compared only on one named device."),
    FactKind("batch_size", "Batch size", _whole(1), "Inputs per step."),
    FactKind("precision", "Precision", _text, "Such as fp32, tf32, fp16, bf16 or int8."),
    FactKind("variant", "Variant", _text, "What sets this run apart, such as fused or compiled."),
    FactKind("rank", "Rank", _whole(0), "The process's rank in a distributed job."),
    FactKind("world_size", "Ranks", _whole(1), "How many ranks a job has."),
    FactKind("commit", "Commit", _text, "The version of the code that ran."),
    FactKind("versions", "Versions", _text, "Those of the framework and its libraries."),
    FactKind("tf32", "TF32", _text, "Whether the program allowed TF32: on, off, products only or convolutions only."),
    FactKind("date", "Date", _date, "When it ran, as 2026-03-31 or 2026-03-31T14:30."),
    FactKind("latency_us", "Latency", _positive, "Wall time of one step, in microseconds."),
    FactKind(
        "unprofiled_step_us", "Unprofiled step", _positive, "Of a PyTorch trace: its mean step, timed with no profiler."
    ),
    FactKind("baseline", "Baseline", _text, "The trace to compare with, as a path from the .meta.yml."),
    FactKind("steps", "Steps", _whole(1), "How many steps a trace holds that marks none, warm-up included."),
    FactKind("warmup_steps", "Warm-up steps", _whole(0), "How many of the first steps to set aside."),
    FactKind("peak_gflops", "Peak GFLOP/s", _positive, "The device's peak rate at this run's precision."),
    FactKind("peak_gb_per_s", "Peak GB/s", _positive, "The device's peak memory bandwidth."),
    FactKind("notes", "Notes", _text, "Free text for the run's page."),
)
FACTS = {kind.name: kind for kind in _KINDS}


def facts_from(source: Origin, **values: Value | None) -> Facts:
    """Facts of one source, without the unknown ones."""
    return {name: Fact(value, source) for name, value in values.items() if value is not None and value != ""}


def is_named_device(device: object) -> bool:
    """`CPU` and `GPU` say what kind of device ran, not which one."""
    return isinstance(device, str) and not re.fullmatch(r"(?i)([cgtnx]pu|cuda|mps|unknown)?(:\d+)?", device)
