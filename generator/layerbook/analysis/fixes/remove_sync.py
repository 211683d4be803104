"""Lets the host run ahead of the GPU."""

from __future__ import annotations

from layerbook.analysis.findings import stalls
from layerbook.analysis.fixes.fix import Fix, Proposal, Setting, code_for, find_cause, require
from layerbook.analysis.fixes.subject import Subject
from layerbook.analysis.graph.edits import Edit, ShortenWaits
from layerbook.analysis.timing.blockers import Blocking
from layerbook.model.traits import Framework
from layerbook.model.units import human

_CODE = {
    Blocking.READS_A_VALUE: """running_loss += loss.detach()  # in place of loss.item(): it stays on the GPU
if step % 100 == 0:
    print(running_loss.item())""",
    Blocking.COPIES_TO_HOST: """on_host = result.to("cpu", non_blocking=True)  # or keep it on the GPU
copied = torch.cuda.Event()
copied.record()  # and copied.synchronize() just before on_host is read""",
    Blocking.COPIES_TO_DEVICE: """inputs = inputs.to(device, non_blocking=True)  # from pinned memory
positions = torch.arange(length, device=device)  # make small tensors on the GPU, and not on the host""",
    Blocking.SIZES_BY_VALUES: """# In place of values[mask] or nonzero(), whose size the host must wait for:
kept = torch.where(mask, values, 0)""",
    Blocking.SYNCHRONISES: """start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
start.record()  # in place of torch.cuda.synchronize(), where that only serves timing
end.record()  # after the work; read start.elapsed_time(end) once the loop has ended""",
}


def propose(subject: Subject) -> Proposal:
    """The host waits for the GPU, in `.item()`, a copy or a synchronise, and the GPU then has nothing queued."""
    require(subject.timing, "a table does not show blocking calls")
    require(not subject.is_served, "a server must wait for each step's tokens")
    found = find_cause(subject.evidence.blockers, "the host never waits for a GPU in its steps")

    def edits(setting: Setting) -> list[Edit]:
        # Some of the waits may be needed. The others then take their place in part.
        return [ShortenWaits(setting.case.pick(0, best=0, worst=0.9))]

    return Proposal(
        evidence=f"The host waits for the {subject.run.accelerator} {found.often} a {subject.run.basis}, "
        f"{human(found.waited_us, 'us')} "
        f"in all and longest at {found.main.name}, and so cannot queue work ahead.",
        change=code_for(subject, {Framework.PYTORCH: _CODE[found.main.sort]}),
        caution="The whole gain needs every blocking call of the step to go. Code that branches on a value must still "
        "wait for it, so check that less often.",
        source=found.main.source,
        edits=edits,
        extent=found.per_step,
    )


FIX = Fix("remove-sync", "Remove blocking calls", propose, covers=(stalls.blocking_call,), needs_cuda=True)
