"""What the page, the terminal and the job summary all say of a comparison."""

from __future__ import annotations

from layerbook.analysis.compare.breakdown import by_family, by_part
from layerbook.analysis.compare.folders import FolderComparison
from layerbook.analysis.compare.foresight import fixes_made
from layerbook.analysis.compare.kind import LEAST_CHANGE
from layerbook.analysis.compare.result import Comparison, LayerChange
from layerbook.model.shapes import parse_shapes, write_shapes
from layerbook.model.time_kind import TimeKind
from layerbook.model.units import counted, human, listed, quoted
from layerbook.report.figures import Figure

_MOST_CAUSES = 3
_ENOUGH_STEPS = 10
ENOUGH_RECORDINGS = 5
_AS_GOOD_AS_IT_GETS_PCT = 6


def change_pct(ratio: float | None) -> float | None:
    return None if ratio is None else 100 * (ratio - 1)


def verdict_sentence(result: Comparison) -> str:
    total, shifts, causes = _total(result), _shifts(result), _causes(result)
    if result.verdict in ("regressed", "improved"):
        if _total_hides_it(result):
            return f"{result.verdict.capitalize()}, although {total}: {causes}{shifts and f'{shifts} That hides it.'}"
        shared = shifts and f"{shifts} That part may be the machine's."
        return f"{result.verdict.capitalize()}: {causes} In all, {total}.{shared}{_remainder(result)}"
    if result.too_noisy:
        return f"Shifted: {total}, but the noise allows no verdict. {ENOUGH_RECORDINGS} recordings a side would."
    if result.gain_is_doubted:
        return f"Shifted: {total}. That would be an improvement, but a recording is in doubt: {causes}{shifts}"
    if result.causes:
        return (
            f"{result.verdict.capitalize()}: {total}. Some things changed, but that decides nothing: {causes}{shifts}"
        )
    if remark := _standing_out(result):
        return f"{result.verdict.capitalize()}: {total}. {remark}{shifts}"
    if result.verdict == "unchanged":
        return f"Unchanged: {'no layer stands out, and ' if result.layers else ''}{total}."
    if not result.layers:
        return f"Shifted: {total}, but without matched layers a regression cannot be told from another machine."
    if shifts and not _shift_explains_total(result):
        return f"Shifted: {total}, but no layer stands out. The steps are too uneven for that mean to say much."
    if shifts:
        why = "A shift of everything cannot be told from a slower or faster machine."
        return f"Shifted: {total}, but no layer stands out.{shifts} {why}"
    most = max(_parts(result), key=lambda part: abs(part[1]))
    largest = f"The largest change is {most[0]}: {human(most[1], 'change_us')}."
    return f"Shifted: {total}, but no layer stands out by the margins. {largest}"


def _remainder(result: Comparison) -> str:
    """Where the causes and the shift leave most of the total's change open, the sentence must say why."""
    beyond_shift_us = result.new_us - result.base_us * result.shift_of()
    is_open = beyond_shift_us * result.excess_us > 0 and abs(result.excess_us) < abs(beyond_shift_us) / 2
    has_fastest = len(result.new.steps_of_kind) > 1 and result.host_shift is None
    return " Causes are measured on the fastest steps; the slower steps changed by more." * (is_open and has_fastest)


def _total_hides_it(result: Comparison) -> bool:
    """The total stood still, or went against the verdict."""
    growth = (result.total_ratio or 1) - 1
    return bool(result.total_ratio) and (growth if result.verdict == "regressed" else -growth) < LEAST_CHANGE / 2


def _shift_explains_total(result: Comparison) -> bool:
    """The shift is that of the layers' fastest steps, and the total is a mean. Noise can move them apart."""
    shifts = (result.shift_of(), result.shift_of(on_host=True))
    return any((shift - 1) * ((result.total_ratio or 1) - 1) > 0 for shift in shifts)


def sensitivity(result: Comparison) -> str:
    """The smallest slowdown that could have been seen, and what would lower it."""
    if result.detectable_pct is None:
        return "No slowdown of a layer could have been seen. Record both sides with the same profiler and options."
    if result.detectable_pct >= 100 and not result.too_noisy:
        return "Too few layers do the same work on both sides for a slowdown of one of them to show."
    if result.too_noisy:
        return (
            "The machine was overloaded, so a layer that lost milliseconds cannot be told from one that was "
            f"interrupted. Record each side {ENOUGH_RECORDINGS} times, or on a quieter machine."
        )
    steps = min(len(run.steps_of_kind) for run in (result.base, result.new))
    if steps < _ENOUGH_STEPS:
        advice = (
            f"Record {_ENOUGH_STEPS} steps or more" if steps else "Record several steps, or several such tables a side,"
        )
    elif min(result.recordings) < ENOUGH_RECORDINGS:
        advice = f"Record each side {ENOUGH_RECORDINGS} times"
    else:
        advice = "Record on a quieter machine"
    base, new = result.recordings
    rests_on = f"From {base} and {new} recordings, a" if base + new > 2 else "A"
    seen = (
        f"{rests_on} slowdown of one layer would have shown from {human(result.detectable_pct, 'pct')} of the total, "
        f"and of a whole family from {human(result.family_margin_pct, 'pct')} of its time."
    )
    is_at_floor = (
        result.detectable_pct <= 100 * LEAST_CHANGE and (result.family_margin_pct or 0) < _AS_GOOD_AS_IT_GETS_PCT
    )
    return f"{seen} No recording would lower that." if is_at_floor else f"{seen} {advice} to lower that."


def _standing_out(result: Comparison) -> str:
    """Of layers that stand out, but are too small to be a cause."""
    if not (layers := [one for one in explaining(result) if one.status in ("slower", "faster")]):
        return ""
    change = human(result.beyond_shift_pct(layers[0]), "change_pct") + " beyond the shift" * result.has_shift
    more = f", and {len(layers) - 1:,} more," * (len(layers) > 1)
    verb = "stand" if more else "stands"
    return f"{quoted(layers[0].name)} ({change}){more} {verb} out, but by too little of the total to decide."


def _shifts(result: Comparison) -> str:
    shifts = {
        "GPU times" if result.host_shift else "Layers": result.shift_of(),
        "Host times": result.shift_of(on_host=True),
    }
    where = "" if _shift_explains_total(result) or result.total_ratio == 1 else " in their fastest steps"
    return "".join(f" {what} share a shift of {human(by, 'ratio')}{where}." for what, by in shifts.items() if by != 1)


def _parts(result: Comparison) -> list[tuple[str, float]]:
    families = [(f"in {group.label}", group.change_us) for group in by_family(result)]
    if outside := [
        (f"in the budget's {one.label.lower()}", one.change_us) for one in by_part(result) if one.label != "Compute"
    ]:
        return families + outside
    return [*families, ("outside layers", result.new_us - result.base_us - sum(change for _, change in families))]


def _total(result: Comparison) -> str:
    before, after = human(result.base_us, "us"), human(result.new_us, "us")
    if result.total_ratio is None:
        return f"the totals, {before} and {after}, cannot be compared"
    noun = (
        "the mean step"
        if len(result.new.steps_of_kind) > 1 and result.time_kind == TimeKind.STEP
        else result.time_kind.noun
    )
    if result.total_ratio == 1:
        return f"{noun} stays at {after}"
    change = human(change_pct(result.total_ratio), "change_pct")
    return f"{noun} goes from {before} to {after} ({change})"


def _causes(result: Comparison) -> str:
    """Those that point the way of the verdict, and then any that go against it."""
    sign = 1 if result.excess_us >= 0 else -1
    if not result.excess_us and result.causes:
        sign = 1 if result.causes[0].change_us > 0 else -1

    beyond = " beyond the shift" * result.has_shift

    def told(direction: int) -> list[str]:
        causes = [cause for cause in result.causes if cause.change_us * direction > 0]
        return [f"{cause.text} ({human(cause.change_us, 'change_us')}{beyond})" for cause in causes[:_MOST_CAUSES]]

    against = f" But {'; '.join(told(-sign))}." if told(-sign) else ""
    return f"{'; '.join(result.broken_bounds + told(sign))}.{against}"


def figures(result: Comparison) -> list[Figure]:
    found = [
        Figure("Base", human(result.base_us, "us"), result.time_kind),
        Figure("New", human(result.new_us, "us"), result.time_kind),
    ]
    if result.total_ratio is not None:
        change = human(change_pct(result.total_ratio), "change_pct")
        found.append(Figure("Change", change, human(result.new_us - result.base_us, "change_us")))
    if result.common_shift is not None:
        matched = len(result.having("slower", "faster", "same"))
        found.append(Figure("Common shift", human(result.common_shift, "ratio"), "what all layers share"))
        found.append(Figure("Matched", counted(matched, result.new.rows), f"of {result.new.size:,}"))
    return found


def explaining(result: Comparison) -> list[LayerChange]:
    """The layers that stand out, the largest change beyond the common shift first."""

    def own_change_us(layer: LayerChange) -> float:
        before, after, _ = layer.judged_times
        return abs((after or 0) - (before or 0) * result.shift_of(on_host=layer.on_host))

    return sorted(result.having("slower", "faster", "added", "removed"), key=own_change_us, reverse=True)


def shape_change(layer: LayerChange) -> str | None:
    """Only the tensors that differ: `[64,3,3,3] → [64,3,5,5]`."""
    if not (layer.base_shapes or layer.new_shapes):
        return None
    before, after = parse_shapes(layer.base_shapes), parse_shapes(layer.new_shapes)
    pairs = dict.fromkeys(zip(before, after, strict=True)) if len(before) == len(after) else {}
    differing = [f"{write_shapes([old])} → {write_shapes([now])}" for old, now in pairs if old != now]
    return "; ".join(differing) or f"{layer.base_shapes or 'unknown'} → {layer.new_shapes or 'unknown'}"


def main_cause(result: Comparison) -> str | None:
    """For a row in a list of comparisons."""
    if result.verdict in ("regressed", "improved"):
        sign = 1 if result.verdict == "regressed" else -1
        texts = [cause.text for cause in result.causes if cause.change_us * sign > 0]
        hidden = ", which the machine's speed hides" * (bool(texts) and _total_hides_it(result) and result.has_shift)
        return next((text + hidden for text in texts), None) or next(iter(result.broken_bounds), None)
    if result.too_noisy:
        return "too noisy for a verdict"
    if result.verdict == "shifted" and result.shift_of() != 1 and _shift_explains_total(result):
        return f"all layers alike, by {human(result.common_shift, 'ratio')}"
    return "none stands out" if result.verdict == "shifted" else None


def status_text(layer: LayerChange) -> str:
    hidden = layer.status == "slower" and layer.judged_times.change_us <= 0
    if hidden and layer.new_shapes:  # a noisy recording can hide what its shapes prove
        return "more work"
    return layer.status + " than the rest" * hidden + " on the host" * layer.on_host


def folders_sentence(result: FolderComparison) -> str:
    verdicts = [one.verdict for one in result.comparisons]
    parts = [f"{verdicts.count(verdict):,} {verdict}" for verdict in dict.fromkeys(verdicts)]
    paired = (
        f"{counted(len(verdicts), 'run')} compared: {listed(parts)}."
        if parts
        else "Nothing was compared: no runs pair up."
    )
    alone = [f"{len(paths):,} {what}" for what, paths in (("missing", result.missing), ("new", result.new)) if paths]
    return f"{paired} Without a partner: {listed(alone)}." if alone else paired


def fixes_sentence(result: Comparison) -> str:
    """Empty unless the new run has made a fix that the base was advised."""
    if not (made := fixes_made(result)):
        return ""
    base, predicted, low, high, measured = (
        human(time_us, "us")
        for time_us in (made.base_us, made.predicted_us, made.low_us, made.high_us, made.measured_us)
    )
    predicted_pct, measured_pct = (
        human(change_pct(time_us / made.base_us), "change_pct") for time_us in (made.predicted_us, made.measured_us)
    )
    titles = listed([f"“{title}”" for title in made.titles], len(made.titles))
    return (
        f"{'Fixes' if made.fixes[1:] else 'Fix'} made: {titles}. "
        f"From the base alone, its mean step of {base} was predicted to take {predicted} ({predicted_pct}; {low} to "
        f"{high}). It measures {measured} ({measured_pct})."
    )
