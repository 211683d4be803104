"""Gives every piece of device work a call, so that none of its time is dropped."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from layerbook.model.arrays import NONE
from layerbook.model.codes import Coded
from layerbook.model.kernel_names import kernel_family, short_kernel_name
from layerbook.model.trace import Label, Scope, Trace, Work

NO_OPERATOR = "(no operator)"


def with_owned_work(trace: Trace) -> Trace:
    """Work that no operator launched by itself becomes a call, named after its kernel and the scope of its launch."""
    if not trace.has_kernels:  # such a run is timed on the host
        return replace(trace, work=Work())
    work = trace.work
    # One launch of a graph runs a whole model's kernels, which as one layer would say nothing.
    orphans = np.flatnonzero((work.call == NONE) | trace.in_graph)
    around_graph = trace.calls.label.map(_scope_within) + Coded.filled(None, 1)  # the last row is for NONE
    scopes = work.scope.unless(work.call != NONE, around_graph.take(work.call))
    kernels_and_scopes = Coded.of(zip(work.name.take(orphans).tolist(), scopes.take(orphans).tolist(), strict=True))
    labels = kernels_and_scopes.map(lambda pair: _label(*pair))
    call = work.call.copy()
    call[orphans] = len(trace.calls) + np.arange(len(orphans))
    return replace(
        trace, calls=trace.calls.with_unseen(labels, trace.launch_times[orphans]), work=replace(work, call=call)
    )


def _scope_within(call: Label) -> Scope | None:
    return Scope(call.module or call.name.replace("/", "."), call.phase)


def _label(kernel: str, scope: Scope | None) -> Label:
    short, family = short_kernel_name(kernel), kernel_family(kernel)
    if scope is None:
        return Label(short, short, NO_OPERATOR, family=family)
    return Label(f"{scope.module.rpartition('/')[2]}/{short}", short, scope.module, scope.phase, family)
