"""Peak rates of GPUs, matched to the names that drivers report.

The rates are the vendors' dense peaks, as collected in PyTorch Lightning's throughput table, Wikipedia's GPU lists,
Stas Bekman's ml-engineering, TechPowerUp, ROCm's documentation and JAX. Consumer cards have their rates
with fp32 sums. Boards with two GPUs are halved, because a trace sees one.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple


class Device(NamedTuple):
    name: str
    pattern: str  # for the reported name in lower case, with spaces for punctuation
    gb_per_s: float
    cache_mb: float | None  # the last level
    # In TFLOP/s. All but fp32 are on tensor cores; where those take fp32 too, as on the MI200s, that is their rate.
    fp32: float | None
    tf32: float | None = None
    fp16: float | None = None  # and bf16
    fp8: float | None = None
    fp4: float | None = None
    int8: float | None = None

    def gflops(self, precision: str) -> float | None:
        rates = {"fp32": self.fp32, "tf32": self.tf32, "fp8": self.fp8, "fp4": self.fp4, "int8": self.int8}
        lacks_bf16 = self.name.startswith(("V100", "T4", "Quadro"))
        tflops = (rates | {"fp16": self.fp16, "bf16": None if lacks_bf16 else self.fp16}).get(precision)
        return tflops and 1000 * tflops


# The first match wins. A name that leaves the variant open, such as `A100` or `Orin`, matches nothing, and nor does a
# device whose rates have no sound source: a wrong roof misleads.
DEVICES = (
    Device("V100S PCIe", r"v100s", 1134, 6, 16.4, None, 130),
    Device("V100 SXM2", r"v100 sxm2", 900, 6, 15.7, None, 125),
    Device("V100 PCIe", r"v100 pcie", 900, 6, 14.0, None, 112),
    Device("T4", r"t4", 320, 4, 8.1, None, 65, None, None, 130),
    Device("P100 SXM2", r"p100 sxm2", 732, None, 10.6),
    Device("P100 PCIe 16GB", r"p100 pcie 16 ?gb", 732, None, 9.3),
    Device("P100 PCIe 12GB", r"p100 pcie 12 ?gb", 549, None, 9.3),
    Device("P4", r"p4", 192, None, 5.4),
    Device("P40", r"p40", 346, None, 11.8),
    Device("M60", r"m60", 160, None, 4.8),
    Device("K80", r"k80", 240, None, 4.4),
    Device("Quadro RTX 6000", r"quadro rtx 6000", 672, None, 16.3, None, 130.5),
    Device("A100 SXM4 80GB", r"a100 (sxm4? 80 ?gb|80 ?gb sxm4?)", 2039, 40, 19.5, 156, 312, None, None, 624),
    Device("A100 PCIe 80GB", r"a100 (pcie 80 ?gb|80 ?gb pcie)", 1935, 40, 19.5, 156, 312, None, None, 624),
    Device("A100 40GB", r"a100 ((sxm4? |pcie )?40 ?gb|pg509 200)", 1555, 40, 19.5, 156, 312, None, None, 624),
    Device("A800 SXM4 80GB", r"a800 sxm4? 80 ?gb", 2039, 40, 19.5, 156, 312, None, None, 624),
    Device("A800 PCIe 80GB", r"a800 (pcie 80 ?gb|80 ?gb pcie)", 1935, 40, 19.5, 156, 312, None, None, 624),
    Device("A800 40GB Active", r"a800 40 ?gb", 1555, 40, 19.5, 156, 312, None, None, 624),
    Device("A10", r"a10", 600, 6, 31.2, 62.5, 125, None, None, 250),
    Device("A10G", r"a10g", 600, 6, 35, 35, 70),
    Device("A30", r"a30", 933, 24, 10.3, None, 165),
    Device("A40", r"a40", 696, 6, 37.4, 74.8, 149.7, None, None, 299.3),
    Device("RTX A6000", r"rtx a6000", 768, 6, 38.7, 77.4, 154.8, None, None, 309.7),
    Device("L4", r"l4", 300, 48, 30.3, 60, 121, 242, None, 242),
    Device("L40", r"l40", 864, 96, 90.5, 90.5, 181.05, 362, None, 362),
    Device("L40S", r"l40s", 864, 96, 91.6, 183, 362, 733, None, 733),
    Device("RTX 6000 Ada", r"rtx 6000 ada", 960, None, 91.1, 182, 364, 728.5, None, 728.5),
    Device("H100 PCIe", r"h100 (80 ?gb )?pcie", 2039, 50, 51.2, 378, 756, 1513, None, 1513),
    Device("H100 NVL", r"h100 nvl", 3900, 50, 60, 417.5, 835.5, 1670.5, None, 1670.5),
    Device("H100 SXM", r"h100 (sxm5?|80 ?gb hbm3)", 3350, 50, 66.9, 494.7, 989.4, 1979, None, 1979),
    Device("H800 SXM", r"h800(?! pcie| nvl)", 3350, None, None, 494.7, 989.4, 1979, None, 1979),
    Device("H20", r"h20(?! 3e| 141)", 4000, 60, 44, None, 148, 296, None, 296),
    Device("H200 NVL", r"h200 nvl", 4800, None, 60, 417.5, 835.5, 1670.5, None, 1670.5),
    Device("H200 SXM", r"h200", 4800, 60, 67, 494.5, 989, 1979, None, 1979),
    Device("GH200 144GB", r"gh200 144 ?gb?", 4900, None, 67, 494.5, 989, 1979, None, 1979),
    Device("GH200 96GB", r"gh200 (96|120|480) ?gb", 4000, None, 67, 494.5, 989, 1979, None, 1979),
    Device("B200 SXM", r"b200", 8000, 126, 80, 1125, 2250, 4500, 9000, 4500),
    Device("GB200", r"gb200", 8000, 126, 80, 1250, 2500, 5000, 10000, 5000),
    Device("B300 SXM", r"b300", 8000, None, 75, 1125, 2250, 4500, 13500),
    Device("RTX 3090", r"rtx 3090(?! ti)", 936, 6, 35.6, 35.6, 71, None, None, 284),
    Device("RTX 4090", r"rtx 4090(?! laptop| d\b)", 1008, 72, 82.6, 82.6, 165.2, 330.3, None, 660.6),
    Device("RTX 5090", r"rtx 5090(?! laptop| d\b)", 1792, 96, 104.8, 104.8, 209.5, 419, 1676, 838),
    Device(
        "RTX PRO 6000 Max-Q", r"rtx pro 6000 (blackwell )?max q", 1792, 128, 109.7, 219.5, 438.9, 877.9, 1755.7, 877.9
    ),
    Device(
        "RTX PRO 6000 Workstation",
        r"rtx pro 6000 (blackwell )?workstation",
        1792,
        128,
        126,
        251.9,
        503.8,
        1007.6,
        2015.2,
        1007.6,
    ),
    Device("RTX PRO 6000 Server", r"rtx pro 6000 (blackwell )?server", 1597, 128, 120),
    Device("MI210", r"mi210", 1640, 8, 45.3, None, 181, None, None, 181),
    Device("MI250X, one die", r"mi250x(?! mi250)", 1640, 8, 47.9, None, 191.5, None, None, 191.5),
    Device("MI300X", r"mi300x", 5300, 256, 163.4, 653.7, 1307, 2614.9, None, 2614.9),
    Device("MI325X", r"mi325x?", 6000, 256, 163.4, 653.7, 1307.4, 2614.9, None, 2614.9),
    Device("MI350X", r"mi350x", 8000, 256, 144.2, None, 2309.6, 4614, 9227.5, 4614),
    Device("MI355X", r"mi355x", 8000, 256, 157.3, None, 2516.6, 5033.2, 10066.4, 5033.2),
    Device("TPU v4", r"tpu v4(?! lite)", 1200, None, None, None, 275, None, None, 275),
    Device("TPU v5e", r"tpu v5(e| lite)", 819, None, None, None, 197, None, None, 393),
    Device("TPU v5p", r"tpu v5p?", 2765, None, None, None, 459, None, None, 918),
    Device("TPU v6e", r"tpu v6(e| lite)", 1638, None, None, None, 918, 918, None, 1836),
)
_PART_OF_ONE = re.compile(r"\b(mig|grid|\d+[qc])\b")


@lru_cache(maxsize=256)
def find_device(reported: str) -> Device | None:
    name = re.sub(r"[\W_]+", " ", reported.lower())
    if _PART_OF_ONE.search(name):
        return None
    return next((device for device in DEVICES if re.search(rf"\b{device.pattern}\b", name)), None)
