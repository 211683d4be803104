"""Time, work and traffic of a launch, from whichever of Nsight Compute's overlapping metrics it has."""

from __future__ import annotations

import re

from layerbook.readers.kernel_rows import sum_known

Metrics = dict[str, float]

# By precision. Half instructions work on pairs, as in NVIDIA's own roofline.
_WEIGHTS = {
    "fp32": {"fadd": 1, "fmul": 1, "ffma": 2, "fadd2": 2, "fmul2": 2, "ffma2": 4},
    "fp64": {"dadd": 1, "dmul": 1, "dfma": 2},
    "fp16": {"hadd": 2, "hmul": 2, "hfma": 4},
}
_TENSOR = re.compile(r"(sm__ops_path_tensor_(op_\w+?_)?src_([a-z0-9]+)\w*)\.sum(?:\.per_cycle_elapsed|\.per_second)?")


def _first(metrics: Metrics, *names: str) -> float | None:
    return next((metrics[name] for name in names if name in metrics), None)


def _times(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first * second


def _clock(metrics: Metrics) -> float | None:
    return _first(metrics, "smsp__cycles_elapsed.avg.per_second", "sm__cycles_elapsed.avg.per_second", "sm frequency")


def seconds(metrics: Metrics) -> float | None:
    measured = _first(metrics, "gpu__time_duration.sum", "duration", "gpu__time_duration.avg")
    measured = _first(metrics, "gpu__time_active.sum", "gpu__time_active.avg") if measured is None else measured
    clock = metrics.get("sm__cycles_elapsed.avg.per_second")
    return _times(metrics.get("sm__cycles_elapsed.avg"), 1 / clock) if measured is None and clock else measured


def _count(metrics: Metrics, counter: str, label: str = "") -> float | None:
    """A counter's total, which some sections record only as a rate."""
    per_second = metrics.get(f"{counter}.sum.per_second")
    if per_second is None:
        per_second = _times(_first(metrics, f"{counter}.sum.per_cycle_elapsed", label), _clock(metrics))
    return metrics.get(f"{counter}.sum", _times(per_second, seconds(metrics)))


def flops_by_precision(metrics: Metrics) -> dict[str, float]:
    found: dict[str, float] = {}
    for precision, weights in _WEIGHTS.items():
        for operation, weight in weights.items():
            label = f"predicated-on {operation} thread instructions executed per cycle"
            counts = (
                _count(metrics, f"{unit}__sass_thread_inst_executed_op_{operation}_pred_on", label)
                for unit in ("smsp", "sm")
            )
            if (count := next((count for count in counts if count is not None), None)) is not None:
                found[precision] = found.get(precision, 0) + weight * count
    for counter, precision in _tensor_counters(metrics).items():
        found[precision] = found.get(precision, 0) + (_count(metrics, counter) or 0)
    return found


def _tensor_counters(metrics: Metrics) -> dict[str, str]:
    """The tensor cores' counters that do not overlap, with their precisions. Integer operations count as FLOPs do."""
    matches = [match for match in map(_TENSOR.fullmatch, metrics) if match]
    general = {match[3] for match in matches if not match[2]}
    counters = {match[1]: match[3] for match in matches if not (match[2] and match[3] in general)}
    return {
        name: kind for name, kind in counters.items() if not any(name.startswith(f"{other}_") for other in counters)
    }


def misses_tensor_work(metrics: Metrics) -> bool:
    """Whether tensor cores may have done work that no counter holds."""
    activity = [
        value for name, value in metrics.items() if "pipe_tensor" in name and not name.endswith("peak_sustained")
    ]
    return not _tensor_counters(metrics) and (not activity or any(activity))


def dram(metrics: Metrics) -> tuple[float | None, float | None, float | None]:
    """Bytes read, written, and both."""
    read, written = (
        _first(metrics, f"dram__bytes_{way}.sum", f"dram__bytes_op_{way}.sum") for way in ("read", "write")
    )
    if read is None or written is None:
        read, written = (_times(metrics.get(f"dram__sectors_{way}.sum"), 32) for way in ("read", "write"))
    if read is not None and written is not None:
        return read, written, sum_known([read, written])
    rate = _first(metrics, "dram__bytes.sum.per_second", "dram bandwidth", "memory throughput")
    return None, None, metrics.get("dram__bytes.sum", _times(rate, seconds(metrics)))


def occupancy_pct(metrics: Metrics) -> float | None:
    return _first(metrics, "sm__warps_active.avg.pct_of_peak_sustained_active", "achieved occupancy")


def peak_gflops(metrics: Metrics, precision: str | None) -> float | None:
    """At the clocks of the profile: that of the tensor cores where they did the work, else that of the plain ones."""
    on_tensor_cores = [
        name for name, kind in _tensor_counters(metrics).items() if kind == precision and _count(metrics, name)
    ]
    if on_tensor_cores:
        # Sparse products have a ceiling of their own, twice as high.
        names = (f"{on_tensor_cores[0]}{sort}.sum.peak_sustained" for sort in ("_sparsity_off", ""))
        per_cycle = _first(metrics, *names)
    else:
        operation = {"fp32": "ffma", "fp64": "dfma"}.get(precision or "")
        per_cycle = _times(metrics.get(f"sm__sass_thread_inst_executed_op_{operation}_pred_on.sum.peak_sustained"), 2)
    return _times(_times(per_cycle, _clock(metrics)), 1e-9) or None


def peak_gb_per_s(metrics: Metrics) -> float | None:
    traffic = _times(metrics.get("dram__bytes.sum.peak_sustained"), metrics.get("dram__cycles_elapsed.avg.per_second"))
    return _times(traffic, 1e-9) or None
