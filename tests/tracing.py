"""Writes small event traces."""

import json


def span(name, ts, dur, cat="cpu_op", tid=1, pid=1, **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}


def op(name, ts, dur, dims=None, concrete=None, dtype="float", tid=1, sequence=None):
    args = {"Input Dims": dims, "Input type": [dtype] * len(dims)} if dims else {}
    args |= {"Concrete Inputs": concrete} if concrete else {}
    return span(name, ts, dur, tid=tid, **args, **({"Sequence number": sequence} if sequence else {}))


def step(number, ts, dur):
    return span(f"ProfilerStep#{number}", ts, dur, "user_annotation")


def module(name, ts, dur):
    return span(f"nn.Module: {name}", ts, dur, "python_function")


def launch(kernel, at, ts, dur, correlation=None, tid=1, stream=7, cat="kernel"):
    """A launch on the host at `at`, and its kernel."""
    correlation = correlation or at
    return [
        span("cudaLaunchKernel", at, 1, "cuda_runtime", tid, correlation=correlation),
        span(kernel, ts, dur, cat, stream, 0, correlation=correlation, device=0),
    ]


def process(pid, name):
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}


def kineto(*events, **top_level):
    flat = [one for event in events for one in (event if isinstance(event, list) else [event])]
    return json.dumps({"schemaVersion": 1, **top_level, "traceEvents": flat}, indent=1)


def ort(steps):
    """An ONNX Runtime profile from each step's list of (name, type, duration)."""
    events, now = [], 0
    for layers in steps:
        start = now
        for name, kind, duration in layers:
            events.append(
                span(f"{name}_kernel_time", now + 1, duration, "Node", op_name=kind, provider="CPUExecutionProvider")
            )
            now += duration + 1
        events.append(span("model_run", start, now + 1 - start, "Session"))
        now += 10
    return json.dumps(events)


def self_times(run):
    return {operator.name: operator.self_us for operator in run.operators}
