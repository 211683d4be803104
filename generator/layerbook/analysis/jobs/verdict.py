"""A job's state in a sentence or two, and what each of its ranks should know of it."""

from __future__ import annotations

from layerbook.analysis.jobs.differences import Cause, cause_of
from layerbook.analysis.jobs.job import WORTH_NAMING, Job
from layerbook.model.finding import Prediction
from layerbook.model.membership import Membership, job_path
from layerbook.model.parts import Part
from layerbook.model.units import counted, human, listed

_ACTIVITIES = {
    Part.COMPUTE: "computing",
    Part.COPIES: "in copies",
    Part.QUEUED: "with launched work that does not begin",
    Part.DATA_LOADING: "in its data loader",
    Part.COMPILATION: "compiling",
    Part.OPERATORS: "in operators on the host while its GPU idles",
    Part.PYTHON: "in Python",
}


def ranks_in_words(job: Job, places: list[int]) -> str:
    """`rank 3`, or `ranks 8, 9 and 10`."""
    numbers = [str(number) for number in sorted(job.ranks[place].rank for place in places)]
    return f"rank{'s' * (len(numbers) > 1)} {listed(numbers, 9)}"


def verdict_of(job: Job) -> str:
    lateness = job.lateness
    if job.declined or not lateness:
        return f"The ranks are not held against each other, because {job.declined}."
    if job.stragglers:
        who, verb = ranks_in_words(job, job.stragglers), "keeps" if len(job.stragglers) == 1 else "keep"
        but = (
            " But by a replay, other ranks are nearly as slow behind their waiting, so that fix alone buys little."
            * _buys_little(job)
        )
        return f"{who.capitalize()} {verb} the others waiting. {_cause(job, cause_of(job))}{but}"
    if job.without_lateness_us:
        turns = [
            f"rank {job.ranks[place].rank} in {counted(n, 'step')}" for place, n in lateness.taking_turns.most_common()
        ]
        if len(turns) == 1:
            return (
                f"No rank is late throughout. The others wait only for {turns[0]}; record more to see if that recurs."
            )
        return (
            f"A different rank is late each time: {listed(turns, 5)}. Look for what strikes them in turn, such as "
            "inputs of uneven size, garbage collection or a loader's stalls."
        )
    stages = " Its stages do unequal work by design, so each rank is held only against its own stage." * job.is_pipeline
    if len(job.step_labels) == 1:
        return f"One step cannot tell a late rank from chance, so none is named. Record several.{stages}"
    if lateness.late_throughout:
        who = ranks_in_words(job, lateness.late_throughout)
        return f"No rank holds the job up: waiting for {who} costs under {WORTH_NAMING:.0%} of the step.{stages}"
    return f"No rank holds the job up.{stages}"


def _buys_little(job: Job) -> bool:
    return (job.without_lateness_us or 0) > (1 - WORTH_NAMING) * job.mean_step_us


def _cause(job: Job, cause: Cause | None) -> str:
    if not cause:
        return "No one part of its budget shows why."
    straggler = job.ranks[job.stragglers[0]]
    subject = "It" if len(job.stragglers) == 1 else f"Rank {straggler.rank}"
    spends = (
        f"{subject} spends {human(cause.own_us, 'us')} a step {_ACTIVITIES[cause.part]}, against the others' "
        f"{human(cause.usual_us, 'us')}"
    )
    if cause.part == Part.PYTHON and straggler.python_source:
        return f"{spends}, most of it in {straggler.python_source}."
    if cause.part != Part.COMPUTE or not cause.work_ratio:
        return f"{spends}."
    if cause.does_more:
        return f"{spends}: it is given {human(cause.work_ratio, 'ratio')} their work."
    if not straggler.has_device:
        return f"{spends}: the same work runs slower there."
    unknown = "" if straggler.flops else ", unless its inputs are larger, which only shapes would show"
    return f"{spends}: the same kernels run slower there{unknown}. Check that GPU's clocks and temperature."


def prediction_of(job: Job) -> Prediction | None:
    """Only where lateness matters."""
    if not job.without_lateness_us:
        return None
    condition = f"with {ranks_in_words(job, job.stragglers)} on time" if job.stragglers else "with no waiting"
    return Prediction(condition, job.mean_step_us, job.without_lateness_us)


def memberships(job: Job, model: str) -> list[Membership]:
    """For each rank."""
    verdict, prediction, stragglers = verdict_of(job), prediction_of(job), set(job.stragglers)
    cause = cause_of(job)
    return [
        Membership(
            job=job_path(job.ranks[0].path),
            model=model,
            rank=rank.rank,
            world_size=job.world_size,
            step_us=job.median_step_us,
            verdict=verdict,
            prediction=prediction,
            wait_us=None if job.wait_us is None else float(job.wait_us[place]),
            is_straggler=place in stragglers,
            cause=cause.part if cause and place in stragglers else None,
            is_typical=place == job.typical,
        )
        for place, rank in enumerate(job.ranks)
    ]
