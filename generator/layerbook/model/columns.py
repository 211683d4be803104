"""Every column of the layer table, declared once. Tables, tooltips, totals and the reference page derive from this."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from layerbook.model.units import Unit

ColumnOrigin = Literal["estimated", "inferred", "lower bound"]  # where it was not recorded as such
Combine = Literal["sum", "maximum", "ratio of sums", "time-weighted mean", "never"]


@dataclass(frozen=True)
class Column:
    key: str
    label: str
    unit: Unit = "text"
    meaning: str = ""
    combine: Combine = "never"

    @property
    def numeric(self) -> bool:
        return self.unit != "text"

    def on(self, accelerator: str) -> Column:
        """Columns are declared in a GPU's words."""
        if accelerator == "GPU":
            return self
        label, meaning = (text.replace("GPU", accelerator) for text in (self.label, self.meaning))
        return replace(self, label=label, meaning=meaning)


_DECLARED = (
    Column("index", "#", "id", "The layer's number: the trace's own, or else its place in execution order."),
    Column("name", "Name", "text", "The name in the trace. In PyTorch: the module, the operator and a count."),
    Column("type", "Type", "text", "The operator, as recorded."),
    Column("family", "Family", "text", "The kind of work. From the type, or from the name where there is none."),
    Column("duration_us", "Time", "us", "The layer's time; its GPU time where the GPU runs asynchronously. "
           "With several steps, the median over the steady ones; or the mean, "
           "where its work differs between them.", "sum"),
    Column("mean_us", "Mean time", "us", "The layer's mean over the steady steps. Sums and shares use this where "
           "there are several.", "sum"),
    Column("total_us", "Total time", "us", "An operator's time with that of the operators it calls."),
    Column("min_us", "Fastest", "us", "The layer's time in its fastest steady step."),
    Column("max_us", "Slowest", "us", "The layer's time in its slowest steady step."),
    Column("calls", "Calls", "count", "How many calls the row's time covers.", "sum"),
    Column("module", "Module", "text", "The modules, annotations or scopes that the layer ran in."),
    Column("phase", "Phase", "text", "Forward, backward, recomputation (forward work that a checkpoint runs again), "
           "optimiser, or other (loading, and clipping gradients)."),
    Column("shape", "Shape", "text", "The shape in the table. MXNet gives the first input, TensorFlow the outputs."),
    Column("input_shape", "Input shapes", "text", "The shapes of the input tensors."),
    Column("output_shape", "Output shapes", "text", "The shapes of the output tensors."),
    Column("precision", "Precision", "text", "The number type that the layer works on."),
    Column("backend", "Back end", "text", "The provider or implementation that ran the layer."),
    Column("host_us", "Host time", "us", "Time on the CPU spent in the call that launches the GPU work.", "sum"),
    Column("gpu_us", "GPU time", "us", "Time in the layer's GPU kernels and copies.", "sum"),
    Column("non_gpu_us", "Non-GPU time", "us", "Layer time minus GPU time: a remainder, not measured CPU work.", "sum"),
    Column("launches", "Launches", "count", "GPU kernels that the layer launched.", "sum"),
    Column("kernel", "Main kernel", "text", "The kernel that takes most of the layer's GPU time."),
    Column("full_name", "Full name", "text", "A kernel's name as recorded, with its template arguments."),
    Column("flops", "FLOPs", "flops", "Floating-point operations. A multiply-add counts as two.", "sum"),
    Column("dram_read_bytes", "DRAM read", "bytes", "Bytes read from device memory, by hardware counters.", "sum"),
    Column("dram_write_bytes", "DRAM written", "bytes", "Bytes written to device memory, by hardware counters.", "sum"),
    Column("dram_bytes", "DRAM traffic", "bytes", "Bytes read plus bytes written.", "sum"),
    Column("tensor_bytes", "Tensor bytes", "bytes", "Inputs, weights and outputs, each counted once: "
           "an estimate of the least traffic.", "sum"),
    Column("intensity", "Intensity", "intensity", "FLOPs per byte of DRAM traffic, or per tensor byte where "
           "traffic was not measured.", "ratio of sums"),
    Column("gflops_per_s", "Throughput", "gflops", "FLOPs over the time of the same calls. In a GPU run, a group's "
           "covers only its layers on the GPU.",
           "ratio of sums"),
    Column("gb_per_s", "Bandwidth", "gb_per_s", "DRAM traffic, or else tensor bytes, over the time of the same calls.",
           "ratio of sums"),
    Column("peak_gflops", "Peak rate", "gflops", "The most that the device could do at the layer's precision, at the "
           "clocks of the profile."),
    Column("occupancy_pct", "Occupancy", "pct", "Active warps as a share of the most that the GPU holds.",
           "time-weighted mean"),
    Column("memory_bound", "Memory-bound", "flag", "The profiler's label for an intensity below the device's ridge."),
    Column("allocated_bytes", "Allocated", "bytes", "Memory handed to the layer, even when reused. "
           "The sum is turnover, not a footprint.", "sum"),
    Column("net_bytes", "Net memory", "bytes", "What the row allocated less what it freed, in a table that has only "
           "that. Where it freed more, its allocations are unknown.", "sum"),
    Column("peak_bytes", "Peak allocated", "bytes", "The most that the layer itself held at once.", "maximum"),
    Column("in_use_bytes", "Memory in use", "bytes", "All that the allocator held when the layer ran.", "maximum"),
    Column("allocator", "Allocator", "text", "The allocator that served the layer."),
    Column("scratch_bytes", "Scratch", "bytes", "Working memory that is freed when the layer ends.", "maximum"),
    Column("device_temp_bytes", "Device temporary", "bytes", "TensorFlow's separate count of scratch memory on "
           "the device.", "maximum"),
    Column("host_persistent_bytes", "Host persistent", "bytes", "Host memory kept between steps.", "sum"),
    Column("device_persistent_bytes", "Device persistent", "bytes", "Device memory kept between steps.", "sum"),
    Column("output_bytes", "Output size", "bytes", "The size of the layer's outputs.", "sum"),
    Column("parameter_bytes", "Weight size", "bytes", "The size of the layer's weights.", "sum"),
)  # fmt: skip

COLUMNS = {column.key: column for column in _DECLARED}

# The row for time that a table's footer counts but its rows do not.
UNLISTED = "(not listed)"

# Present in every run's layers, even where all their values are unknown.
ALWAYS = ("index", "name", "type", "family", "duration_us", "flops")

MEMORY = (
    "allocated_bytes",
    "peak_bytes",
    "in_use_bytes",
    "scratch_bytes",
    "device_temp_bytes",
    "host_persistent_bytes",
    "device_persistent_bytes",
)
