"""Loads the next batch while the model works on this one."""

from __future__ import annotations

from layerbook.analysis.findings import stalls
from layerbook.analysis.fixes.fix import Fix, Proposal, Setting, code_for, find_cause, require
from layerbook.analysis.fixes.subject import Subject
from layerbook.analysis.graph.edits import Edit, ScalePart
from layerbook.model.parts import Part
from layerbook.model.traits import Framework
from layerbook.model.units import human

_WORKERS = 4
_LOADER = """loader = torch.utils.data.DataLoader(
    dataset, batch_size=batch_size, num_workers={}, persistent_workers=True, prefetch_factor=4
)"""
_TENSORFLOW = "dataset = dataset.map(prepare, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)"


def propose(subject: Subject) -> Proposal:
    """The host spends time in a data loader within the step."""
    timing = require(subject.timing, "a table does not show a loader")
    timeline, has_workers = timing.timeline, timing.trace.loader_has_workers
    loading_us = timing.per_step(timeline.ns_in((timeline.host == Part.DATA_LOADING) & timeline.in_host_steps)) / 1000
    find_cause(loading_us, "it spends no time in a data loader")

    def edits(setting: Setting) -> list[Edit]:
        # Workers hand their batches over at a cost, take cores from the model, and may still not keep up.
        return [ScalePart(Part.DATA_LOADING, setting.case.pick(0, best=0, worst=0.5))]

    enough = max(_WORKERS, 2 * round(loading_us / max(timing.step_us - loading_us, loading_us / 16)))
    code = _LOADER.format("2 * workers_so_far" if has_workers else enough)
    how = {True: ", whose workers do not keep up", False: ", which runs in the main process", None: ""}[has_workers]
    waiting_us = timing.budget[Part.DATA_LOADING]
    return Proposal(
        title="Give the loader more workers" if has_workers else None,
        evidence=f"The host spends {human(loading_us, 'us')} a {subject.run.basis} in the data loader{how}, and "
        f"nothing computes for {human(waiting_us, 'us')} of that.{stalls.in_which_steps(timing, Part.DATA_LOADING)}",
        change=code_for(subject, {Framework.PYTORCH: code, Framework.TENSORFLOW: _TENSORFLOW}),
        caution="Each worker needs a core, and memory for its copy of the dataset. Where the disk or the network is "
        "the limit, more workers do not help. An IterableDataset must split its samples by get_worker_info(), or each "
        "worker yields them all.",
        source=stalls.main_source(timing, Part.DATA_LOADING),
        edits=edits,
        extent=loading_us,
    )


FIX = Fix("loader-workers", "Load data in workers", propose, covers=(stalls.data_loading,))
