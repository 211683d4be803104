"""What a rank's own report needs to know of its job."""

from __future__ import annotations

from msgspec import Struct

from layerbook.model.finding import Prediction
from layerbook.model.parts import Part

JOB_SUFFIX = "#job"


def job_path(first_rank_path: str) -> str:
    """What a job goes by where runs go by their files. Its folder would not do: that may hold several recordings."""
    return first_rank_path + JOB_SUFFIX


class Membership(Struct, frozen=True):
    job: str  # its path
    model: str
    rank: int
    world_size: int
    step_us: float  # the job's median
    verdict: str
    prediction: Prediction | None  # where late ranks cost enough to matter
    wait_us: float | None  # this rank's, in a mean step
    is_straggler: bool
    cause: Part | None  # the part of the budget that makes a straggler late
    is_typical: bool  # its layers stand for the job's
