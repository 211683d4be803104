"""Says what was done to a trace on its way to a table: nothing is set aside or merged in silence."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from layerbook.model.arrays import NONE
from layerbook.model.families import HEAVY
from layerbook.model.notes import Code, Note
from layerbook.model.run import Step
from layerbook.model.stepping import Stepping
from layerbook.model.trace import Trace
from layerbook.model.units import counted, human, listed
from layerbook.reduce.generation import speculates
from layerbook.reduce.kinds import VARIOUS
from layerbook.reduce.layers import LayerTable
from layerbook.reduce.lineup import Lineup
from layerbook.reduce.ownership import NO_OPERATOR

_WORTH_NAMING = 0.005  # of the layers' time
_WHY_SET_ASIDE = {"warm-up": "as warm-up", "stub": "as nearly empty", "incomplete": "as incomplete"}


def notes_on_steps(trace: Trace, stepping: Stepping, steps: list[Step]) -> list[Note]:
    notes = []
    if trace.cut_short:
        text = "Only its whole steps count, and even those may lack events that the profiler writes last"
        notes.append(Note(Code.CUT_SHORT, f"The file is cut short. {text}, such as GPU kernels."))
    if stepping.origin == "inferred":
        text = f"Its {len(steps):,} steps are inferred from the way that its calls repeat."
        notes.append(Note(Code.STEPS_INFERRED, f"{text} If that is wrong, declare `steps` in a .meta.yml."))
    kinds = Counter(step.kind for step in steps if step.state == "steady")
    if len(kinds) > 1:
        each = listed([f"{kind} ({count:,})" for kind, count in kinds.items()], 10)
        rest = f" There are too many to list, so “{VARIOUS}” blends the rarest." if VARIOUS in kinds else ""
        notes.append(
            Note(Code.SEVERAL_KINDS, f"Its steps are of {len(kinds)} kinds, each with its own layers: {each}.{rest}")
        )
    for state, why in _WHY_SET_ASIDE.items():
        if labels := [step.label for step in steps if step.state == state]:
            notes.append(
                Note(Code.STEPS_SET_ASIDE, f"Set aside {why}: step{'s' * (len(labels) > 1)} {listed(labels)}.")
            )
    if (first := trace.held_back) is not None:
        waited = human(int(trace.work.start[first] - trace.launch_times[first]) / 1000, "us")
        text = f"The first step waited {waited} for GPU work from before the recording. That wait is left out."
        notes.append(Note(Code.MEANING_OF_TIME, text))
    if speculates(steps):
        text = "It decodes speculatively, and the trace does not say how many tokens were accepted."
        notes.append(Note(Code.SPECULATION, f"{text} So there is no time per token."))
    if compiler_calls := int(trace.in_compiler.sum()):
        text = f"The compiler's own calls, {compiler_calls:,} of them, count as compilation and are no layers."
        notes.append(Note(Code.COMPILER_CALLS, text))
    outside_us = trace.call_us[(stepping.call_step == NONE) & ~trace.in_compiler]
    if np.nansum(outside_us) > 0:
        amount = f"{counted(len(outside_us), 'call')}, {human(float(np.nansum(outside_us)), 'us')} in all"
        notes.append(Note(Code.OUTSIDE_STEPS, f"Outside all steps, and so in no layer: {amount}."))
    return notes


def notes_on_layers(trace: Trace, lineup: Lineup, table: LayerTable) -> list[Note]:
    notes = []
    if lineup.step_count > 1:
        text = f"Sums and shares are means over {lineup.step_count:,} steady steps. A layer's own time is its median."
        notes.append(Note(Code.MEANING_OF_TIME, text))
    if rare := int(table.rare.sum()):
        text = f"{counted(rare, 'layer')} ran in only some of the steps; their time is a mean over all."
        notes.append(Note(Code.RARE_LAYERS, text))
    if resized := int(table.resized.sum()):
        text = "Their most common shapes are shown, and their time, FLOPs and bytes are means."
        notes.append(
            Note(Code.VARYING_SHAPES, f"The shapes of {counted(resized, 'layer')} differ between steps. {text}")
        )
    if lineup.folded:
        text = "There are too many calls for a row each, so calls of one name in one module share a row."
        notes.append(Note(Code.FOLDED_LAYERS, text))
    if (devices := len(np.unique(trace.work.device))) > 1:
        text = f"{devices} GPUs did work. Layers add up all of it; busy and idle time are the busiest GPU's."
        notes.append(Note(Code.SEVERAL_DEVICES, text))
    if uncounted := _without_formula(trace, table):
        notes.append(Note(Code.NO_FORMULA, f"FLOPs are not known for {uncounted}, so totals and rates leave that out."))
    if NO_OPERATOR in table.columns.get("module", ()):
        text = f"GPU work that no recorded operator or annotation launched stands by its kernel, in “{NO_OPERATOR}”."
        notes.append(Note(Code.NO_OPERATOR, text))
    return notes


def _without_formula(trace: Trace, table: LayerTable) -> str:
    """The heavy layers that have shapes but no FLOPs, the costliest type first: `QLinearConv (4.1 ms)`."""
    columns = table.columns
    if trace.origins.get("flops") != "estimated" or "input_shape" not in columns:
        return ""
    times_us = np.nan_to_num(columns.get("mean_us", columns["duration_us"]))
    by_type: dict[str, float] = defaultdict(float)
    for place in np.flatnonzero(np.isin(columns["family"], HEAVY) & np.isnan(columns["flops"])).tolist():
        by_type[columns["type"][place] or columns["name"][place]] += float(times_us[place])
    costly = [kind for kind, time in by_type.items() if time > _WORTH_NAMING * times_us.sum()]
    costly.sort(key=by_type.__getitem__, reverse=True)
    return listed([f"{kind} ({human(by_type[kind], 'us')})" for kind in costly], 5)
