"""What the page, the terminal and the job summary all say of a comparison."""

from __future__ import annotations

from layerbook.analysis.compare.breakdown import by_family
from layerbook.analysis.compare.folders import FolderComparison
from layerbook.analysis.compare.result import Comparison, LayerChange
from layerbook.analysis.compare.verdict import STEADY
from layerbook.model.units import counted, human, listed, significant
from layerbook.report.figures import Figure


def change_pct(ratio: float | None) -> float | None:
    return None if ratio is None else 100 * (ratio - 1)


def verdict_sentence(result: Comparison) -> str:
    total, shifts = _total(result), _shifts(result)
    if result.verdict == "unchanged":
        return f"Unchanged: {'no layer stands out, and ' if result.layers else ''}{total}."
    if result.verdict != "shifted":
        shared = shifts and f"{shifts} That part may be the machine's."
        return f"{result.verdict.capitalize()}: {listed(_causes(result))}. In all, {total}.{shared}"
    if not result.layers:
        return f"Shifted: {total}, but without matched layers a regression cannot be told from another machine."
    opening = f"Shifted: {total}, but {'no regression' if result.having('slower', 'faster') else 'no layer'} stands out"
    if shifts:
        return f"{opening}.{shifts} A shift of everything cannot be told from a slower or faster machine."
    most = max(_parts(result), key=lambda part: abs(part[1]))
    return f"{opening} by the margins. The largest change is {most[0]}: {human(most[1], 'change_us')}."


def _shifts(result: Comparison) -> str:
    kinds = (("GPU times" if result.host_shift else "Layers", result.common_shift), ("Host times", result.host_shift))
    return "".join(
        f" {what} share a shift of {human(by, 'ratio')}." for what, by in kinds if abs((by or 1) - 1) > STEADY
    )


def _parts(result: Comparison) -> list[tuple[str, float]]:
    families = [(f"in {group.label}", group.change_us) for group in by_family(result)]
    return [*families, ("outside layers", result.new_us - result.base_us - sum(change for _, change in families))]


def _total(result: Comparison) -> str:
    before, after = human(result.base_us, "us"), human(result.new_us, "us")
    if result.total_ratio is None:
        return f"the totals, {before} and {after}, cannot be compared"
    if result.total_ratio == 1:
        return f"{result.time_kind.noun} stays at {after}"
    change = human(change_pct(result.total_ratio), "change_pct")
    return f"{result.time_kind.noun} goes from {before} to {after} ({change})"


def _causes(result: Comparison) -> list[str]:
    causes = []
    if result.exceeded_pct is not None:
        causes.append(f"the total grew by more than the {significant(result.exceeded_pct)}% allowed")
    if result.relief and result.verdict == "improved":
        causes.append(
            f"{result.relief.part.label.lower()} takes {human(result.relief.saved_us, 'us')} less of a mean step"
        )
    for status in ("slower", "added", "faster", "removed")[:: 1 if result.verdict == "regressed" else -1]:
        if count := sum(layer.status == status for layer in result.layers):
            causes.append(f"{counted(count, result.new.rows)} {'is' if count == 1 else 'are'} {status}")
    if result.outside_growth_us:
        causes.append(f"the time outside layers grew by {human(result.outside_growth_us, 'us')}")
    return causes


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
    """The layers that stand out, the largest change first."""
    return result.having("slower", "faster", "added", "removed")


def status_text(layer: LayerChange) -> str:
    hidden = layer.status == "slower" and layer.judged_times.change_us <= 0
    return layer.status + " than the rest" * hidden + " on the host" * layer.on_host


def folders_sentence(result: FolderComparison) -> str:
    verdicts = [one.verdict for one in result.comparisons]
    parts = [f"{verdicts.count(verdict):,} {verdict}" for verdict in dict.fromkeys(verdicts)]
    paired = f"{counted(len(verdicts), 'run')} compared: {listed(parts)}." if parts else "No runs pair up."
    alone = [f"{len(paths):,} {what}" for what, paths in (("missing", result.missing), ("new", result.new)) if paths]
    return f"{paired} Without a partner: {listed(alone)}." if alone else paired
