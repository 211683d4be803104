"""Which layers stand out from what all layers did. Plain functions on samples: layers by steps.

A busy or different machine slows everything, so the shift that layers share is divided out first. A passing
disturbance slows some steps, so a change must show in a layer's fast steps as well as in its median.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from layerbook.model.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Margins:
    layer: float  # the factor by which a layer must stand out
    family: float  # the factor for a whole family, since compute and memory do not slow down alike on a busy machine
    share: float  # of the sum of layers: the least change of one layer that counts
    joint_share: float  # the same, for many small layers together


WITH_NOISE = Margins(layer=1.25, family=1.3, share=0.005, joint_share=0.05)
WITHOUT_NOISE = Margins(layer=1.5, family=1.5, share=0.02, joint_share=0.10)
LEAST_STEPS = 3  # for an estimate of the noise

_FAST_PERCENTILE = 10
_STANDARD_ERRORS = 3
_RESOLUTION_US = 1.0  # many profilers round to this
_LEAST_OWN_CHANGE = 0.03
_MOST_HIDDEN = 0.15  # of the sum of layers
_STAYED_PUT = 0.1  # as a logarithm: about 10%
_LEAST_PEERS = 3
_LEAST_FOR_SCATTER = 10
_LEAST_FAMILY_SHARE = 0.001


@dataclass
class Judgement:
    direction: Ints  # 1 where a layer is slower, -1 where it is faster, else 0
    shift: float


def weighted_median(values: Floats, weights: Floats) -> float:
    """Of logarithms. Where the two middle values tie, the one nearer to no change wins."""
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    middle = (np.searchsorted(running, running[-1] * half) for half in (0.5 - 1e-9, 0.5 + 1e-9))
    return float(min((values[order[place]] for place in middle), key=abs))


def shifts(change: Floats, weight: Floats, family: Ints) -> tuple[float, Floats]:
    """The common shift, and for each layer that of its family, as logarithms.

    Each family has one vote, so that a family which is most of the model cannot pass its own change off as the
    machine's. Within a family, no layer weighs more than a typical large one, for the same reason. But where most
    of the time stayed put, so did the machine, however many small families moved.
    """
    own = np.full(len(change), np.nan)
    votes, weights = [], []
    for one in np.unique(family):
        members = (family == one) & (weight > 0)
        if not members.any():
            continue
        median = weighted_median(
            change[members], np.minimum(weight[members], np.percentile(weight[members], 75, method="lower"))
        )
        if members.sum() >= _LEAST_PEERS:
            own[family == one] = median
        if weight[members].sum() >= _LEAST_FAMILY_SHARE * weight.sum():
            votes.append(median)
            weights.append(weight[members].sum())
    common = weighted_median(np.array(votes), np.ones(len(votes))) if votes else 0.0
    if votes and abs(bulk := weighted_median(np.array(votes), np.array(weights))) < _STAYED_PUT < abs(common):
        common = bulk
    return common, np.where(np.isnan(own), common, own)


def steadied(samples: Floats) -> Floats:
    """Without the shift that the larger layers share in each step.

    A machine can change its speed within a run, and the medians of two layers then come from different speeds.
    """
    typical = np.median(samples, axis=1)
    larger = (typical >= np.median(typical)) & (typical > 0)
    if larger.sum() < _LEAST_FOR_SCATTER:
        return samples
    speeds = np.median(samples[larger] / typical[larger, None], axis=0)
    steady: Floats = samples / np.where(speeds > 0, speeds, 1)
    return steady


def standard_error(samples: Floats) -> Floats:
    """Of the logarithm of each layer's median, from the median absolute deviation of its steps.

    A few steps can agree by chance, so no layer counts as steadier than the typical one.
    """
    logs, steps = np.log(samples + _RESOLUTION_US), samples.shape[1]
    deviation = np.median(np.abs(logs - np.median(logs, axis=1, keepdims=True)), axis=1)
    typical = weighted_median(deviation, np.median(samples, axis=1) + 1e-9)
    spread = 1.4826 * np.maximum(deviation, typical) * steps / (steps - 1)  # few samples understate it
    error: Floats = 1.2533 * spread / np.sqrt(steps)
    return error


def scatter(residual: Floats, weight: Floats) -> float:
    """How far the larger layers typically stray from their families: all that single samples say of the noise."""
    larger = np.abs(residual[weight >= np.median(weight)])
    return 1.4826 * float(np.median(larger)) if len(larger) >= _LEAST_FOR_SCATTER else 0.0


def judge(base: Floats, new: Floats, family: Ints) -> Judgement:
    """Compare the samples of matched layers."""
    has_noise = min(base.shape[1], new.shape[1]) >= LEAST_STEPS
    margins = WITH_NOISE if has_noise else WITHOUT_NOISE
    fast = [np.percentile(samples, _FAST_PERCENTILE, axis=1) for samples in (base, new)]
    base, new = steadied(base), steadied(new)
    before, after = np.median(base, axis=1), np.median(new, axis=1)
    weight, change = np.minimum(before, after), _change(before, after)
    shift, of_family = shifts(change, weight, family)
    if has_noise:
        noise = _STANDARD_ERRORS * np.hypot(standard_error(base), standard_error(new))
    else:
        noise = np.full(len(base), _STANDARD_ERRORS * scatter(change - of_family, weight))

    def stands_out(sign: int) -> Mask:
        by_median = _beyond(sign * change, weight, family, margins, noise)
        found = by_median & _beyond(sign * _change(*fast), weight, family, margins, np.zeros(len(base)))
        # A faster machine can hide a layer's slowdown wholly. But where much of the model only failed to keep up,
        # more likely someone sped up the rest.
        hidden = found & (sign * change <= _LEAST_OWN_CHANGE)
        return found if sign > 0 and before[hidden].sum() <= _MOST_HIDDEN * before.sum() else found & ~hidden

    excess = after - np.exp(shift) * before
    whole = np.exp(shift) * before.sum()
    direction = (stands_out(1).astype(np.int64) - stands_out(-1)) * (np.abs(excess) > _RESOLUTION_US)
    small = np.abs(excess) < margins.share * whole
    joint = excess[small & (direction != 0)].sum()
    counts = ~small | ((abs(joint) >= margins.joint_share * whole) & (direction == np.sign(joint)))
    return Judgement(direction * counts, float(np.exp(shift)))


def _change(before: Floats, after: Floats) -> Floats:
    return np.log((after + 1e-3) / (before + 1e-3))


def _beyond(change: Floats, weight: Floats, family: Ints, margins: Margins, noise: Floats) -> Mask:
    """Whether a layer stands out from the common shift and from its family, or its whole family stands out."""
    common, own = shifts(change, weight, family)
    alone = change - np.maximum(common, own) > np.maximum(np.log(margins.layer), noise)
    together = (own - common > np.log(margins.family)) & (change - common > np.maximum(np.log(margins.layer), noise))
    beyond: Mask = alone | together
    return beyond
