"""What a job's page takes from its ranks' plans. It is made with a rank's page, while that rank's trace is at hand."""

from __future__ import annotations

from msgspec import Struct

from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.findings.rules import RULES
from layerbook.analysis.fixes.fix import Fix
from layerbook.model.parts import Part
from layerbook.report.bars import Bar
from layerbook.report.plan import plan_of

_MENDS_LATENESS = 0.5  # of what a straggler costs, which a fix must save to be the job's


class FirstFix(Struct):
    """With the fields of a `Card` that a page shows."""

    name: str
    anchor: str
    title: str
    evidence: str
    change: list[str]
    where: str
    caution: str
    gain: str
    plan_title: str
    stairs: list[Bar]  # empty unless further fixes follow


def first_fix_of_job(evidence: Evidence) -> FirstFix | None:
    """That which mends a straggler, since nothing else helps until then; or else a typical rank's first."""
    job = evidence.run.membership
    if not job or not (job.is_straggler if job.stragglers else job.is_typical):
        return None
    plan = plan_of(evidence)
    late = job.prediction if job.is_straggler else None
    if not (card := next((one for one in plan.cards if not late or _mends(one.fix, job.cause)), None)):
        return None
    if late and card.saved_us < _MENDS_LATENESS * (late.step_us - late.predicted_us):
        return None
    goes_on = not late and sum(stair.link is not None for stair in plan.stairs) > 1
    shown = {key: getattr(card, key) for key in ("name", "anchor", "title", "evidence", "change", "where", "caution")}
    return FirstFix(**shown, gain=card.gain, plan_title=plan.title, stairs=plan.stairs if goes_on else [])


def _mends(fix: Fix, cause: Part | None) -> bool:
    """Any other fix would help all ranks alike, and leave a straggler, such as a slow GPU, as late as it is."""
    return any(rule.check in fix.covers and cause in rule.explains for rule in RULES)
