"""Launches a whole step at once."""

from __future__ import annotations

from layerbook.analysis.findings import waiting
from layerbook.analysis.fixes.fix import Fix, Proposal, Setting, code_for, find_cause, require
from layerbook.analysis.fixes.pieces import Pieces
from layerbook.analysis.fixes.subject import Subject
from layerbook.analysis.graph.edits import Edit, ScaleHost, ShortenLags, short_gaps
from layerbook.analysis.graph.graph import EdgeType
from layerbook.analysis.timing.timing import Timing
from layerbook.model.arrays import NONE, Mask, distinct_rows, in_order_once
from layerbook.model.batch import DECODE, stage_of_kind
from layerbook.model.traits import Framework
from layerbook.model.units import counted, human

_GAP_NS = 500  # between two kernels of a graph
_FEW_LAYERS = 0.1  # of all: so many may change their sizes, and run outside the graph
_LITTLE_IDLING = 0.02  # of the step: less than any fix that is advised saves
_READS_AFTER_A_STEP = 3  # such as its loss, its accuracy and the norm of its gradients
_COMPILED = """# Or capture the whole step, with its optimiser, in torch.cuda.graph.
model = torch.compile(model, mode="reduce-overhead")"""
_GENERATING = """model.generation_config.cache_implementation = "static"  # with Hugging Face
model.forward = torch.compile(model.forward, mode="reduce-overhead")"""
_SERVED = "# Start the server without --enforce-eager (vLLM), or without --disable-cuda-graph (SGLang)."
_OTHERS = {
    Framework.ONNX_RUNTIME: 'providers = [("CUDAExecutionProvider", {"enable_cuda_graph": "1"})]  # with IOBinding\n'
    "session = ort.InferenceSession(path, providers=providers)",
    Framework.TENSORRT: "# Capture context.execute_async_v3(stream) in a CUDA graph once, and launch that graph.",
}


def _capturable(timing: Timing, launching: Mask) -> Mask:
    """What computes on the CPU stays there."""
    calls = timing.trace.calls
    on_host = calls.label.where(lambda label: label.on_host)
    return launching & ~timing.timeline.during(calls.start[on_host], calls.end[on_host])


def _changes_sizes(timing: Timing, pieces: Pieces) -> bool:
    in_layer = pieces.position != NONE
    layer, shapes = pieces.position[in_layer], timing.trace.calls.inputs.codes[pieces.call[in_layer]]
    return len(distinct_rows(layer, shapes)[0]) > (1 + _FEW_LAYERS) * len(in_order_once(layer))


def propose(subject: Subject) -> Proposal:
    """The step is launch-bound: the GPU waits while the host issues many short kernels, and no graph replays them."""
    timing = require(subject.timing if subject.on_gpu else None, "it shows no launches on a GPU")
    run, pieces, idling = subject.run, subject.pieces, require(subject.evidence.idling, "it shows no launches")
    require(len(timing.trace.runtime), "it shows no launches")
    require(run.basis == "step", "a graph replays a step, and this recording has none")
    find_cause(not timing.trace.in_graph[pieces.work].any(), "it replays graphs already")
    decodes = stage_of_kind(run.kind) == DECODE
    require(
        decodes or not (run.generates or _changes_sizes(timing, pieces)),
        "its sizes change from step to step, and a graph's are fixed",
    )
    # The samplers of a decoding loop read many values, but all after the model's pass, which is what gets captured.
    blockers = None if decodes else subject.evidence.blockers
    require(
        not blockers or blockers.reads_per_step <= _READS_AFTER_A_STEP,
        "the host reads results from the GPU all through the step, and a graph would end at each; remove those first",
    )
    code = _SERVED if subject.is_served else _GENERATING if decodes else _COMPILED
    launching, launch_count = _capturable(timing, idling.launching), subject.per_step(len(pieces))

    def edits(setting: Setting) -> list[Edit]:
        # One launch is left. At worst, the Python around the model stays, which is about a quarter of the host's time.
        left = setting.case.pick(1 / launch_count, best=1 / launch_count, worst=max(0.25, 1 / launch_count))
        graph = timing.graph
        gaps = (graph.edges.type == EdgeType.STREAM_ORDER) & short_gaps(graph)
        return [ScaleHost(launching, left), ShortenLags(gaps, setting.case.pick(_GAP_NS, best=0, worst=4 * _GAP_NS))]

    host_us = timing.per_step(float(timing.graph.host_ns.sum(where=launching & timing.timeline.in_host_steps))) / 1000
    ahead = ", partly during the step before," if host_us > timing.step_us else ""
    idle_us = timing.time_us(idling.waiting_for_host & launching)
    # A host that is behind for another reason, such as its loader, still gains all that its launches take.
    effect = f"the GPU idles between them for {human(idle_us, 'us')}"
    if idle_us < _LITTLE_IDLING * timing.step_us:
        effect = "that holds up the host's other work"
    return Proposal(
        evidence=f"The host takes {human(host_us, 'us')}{ahead} to launch {counted(launch_count, 'kernel')} that run "
        f"for {human(float(pieces.time_us.sum()), 'us')}, and {effect}.",
        change=code_for(subject, {Framework.PYTORCH: code} | _OTHERS),
        caution="Shapes, control flow and the tensors' addresses must stay the same, and a graph cannot hold a "
        "blocking call such as .item(). It keeps its memory to itself.",
        edits=edits,
    )


FIX = Fix("cuda-graphs", "Replay the step as a CUDA graph", propose, covers=(waiting.non_gpu_time,), needs_cuda=True)
