"""Peak rates of GPUs, matched to the names that drivers report.

The rates are the vendors' dense peaks, as collected in PyTorch Lightning's throughput table, Wikipedia's GPU lists
and Stas Bekman's ml-engineering. Boards with two GPUs are halved, because a trace sees one.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple


class Device(NamedTuple):
    name: str
    pattern: str  # for the reported name in lower case, with spaces for punctuation
    gb_per_s: float
    fp32_tflops: float
    fp16_tflops: float | None = None  # on tensor cores
    tf32_tflops: float | None = None
    cache_mb: float = 128  # a generous bound on its last-level cache, not a specification


# The first match wins. A name that leaves the variant open, such as `A100`, matches nothing: a wrong roof misleads.
DEVICES = (
    Device("V100S PCIe", r"v100s", 1134, 16.4, 130, cache_mb=8),
    Device("V100 SXM2", r"v100 sxm2", 900, 15.7, 125, cache_mb=8),
    Device("V100 PCIe", r"v100 pcie", 900, 14.0, 112, cache_mb=8),
    Device("T4", r"t4", 320, 8.1, 65, cache_mb=8),
    Device("P100 SXM2", r"p100 sxm2", 732, 10.6, cache_mb=8),
    Device("P100 PCIe 16GB", r"p100 pcie 16 ?gb", 732, 9.3, cache_mb=8),
    Device("P100 PCIe 12GB", r"p100 pcie 12 ?gb", 549, 9.3, cache_mb=8),
    Device("P4", r"p4", 192, 5.4, cache_mb=8),
    Device("P40", r"p40", 346, 11.8, cache_mb=8),
    Device("M60", r"m60", 160, 4.8, cache_mb=8),
    Device("K80", r"k80", 240, 4.4, cache_mb=8),
    Device("Quadro RTX 6000", r"quadro rtx 6000", 672, 16.3, 130.5, cache_mb=8),
    Device("A100 SXM4 80GB", r"a100 (sxm4? 80 ?gb|80 ?gb sxm4?)", 2039, 19.5, 312, 156, 64),
    Device("A100 PCIe 80GB", r"a100 (pcie 80 ?gb|80 ?gb pcie)", 1935, 19.5, 312, 156, 64),
    Device("A100 40GB", r"a100 ((sxm4? |pcie )?40 ?gb|pg509 200)", 1555, 19.5, 312, 156, 64),
    Device("A10", r"a10", 600, 31.2, 125, cache_mb=8),
    Device("L4", r"l4", 300, 30.3, 121, 60),
    Device("L40S", r"l40s", 864, 91.6, 362, 183),
    Device("H100 PCIe", r"h100 (80 ?gb )?pcie", 2039, 51.2, 756, 378, 64),
    Device("H100 NVL", r"h100 nvl", 3900, 60, 835.5, cache_mb=64),
    Device("H100 SXM", r"h100 (sxm5?|80 ?gb hbm3)", 3350, 66.9, 989.4, 494.7, 64),
    Device("H200 SXM", r"h200(?! nvl)", 4800, 67, 989, 494.5, 64),
    Device("B200 SXM", r"b200", 8000, 80, 2250, cache_mb=256),
    Device("RTX 3090", r"rtx 3090(?! ti)", 936, 35.6, 71, cache_mb=8),
    Device("RTX 4090", r"rtx 4090(?! laptop| d\b)", 1008, 82.6, 165.2),
    Device("MI300X", r"mi300x", 5300, 163.4, 1307, cache_mb=320),
    Device("MI250X, one die", r"mi250x(?! mi250)", 1640, 23.95, 191.5, cache_mb=16),
)
_PART_OF_ONE = re.compile(r"\b(mig|grid|\d+[qc])\b")


@lru_cache(maxsize=256)
def find_device(reported: str) -> Device | None:
    name = re.sub(r"[\W_]+", " ", reported.lower())
    if _PART_OF_ONE.search(name):
        return None
    return next((device for device in DEVICES if re.search(rf"\b{device.pattern}\b", name)), None)
