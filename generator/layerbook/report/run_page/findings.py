"""The fixes and findings that open a run's page, with links to their layers and to the strip."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from layerbook.analysis.findings import find
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.fixes.plan import advice_of
from layerbook.model.finding import Finding
from layerbook.model.units import counted
from layerbook.report.figures import gain_text
from layerbook.report.plan import findings_of, untold_findings
from layerbook.report.run_page.layers import layer_link
from layerbook.report.widgets import Widgets

Links = list[tuple[str, str]]  # words and address

_LINKED = 6
_IN_THE_STEP = "show in the step"


@dataclass
class Shown:
    finding: Finding
    gain: str
    links: Links


class Listing(NamedTuple):
    findings: dict[str, list[Shown]]  # by kind, without those that a fix says better
    fix_links: dict[str, Links]  # by the fix's name
    fragments: list[str]  # those of the findings that are not shown keep working too


def listing_of(evidence: Evidence, widgets: Widgets, places: dict[str, str]) -> Listing:
    """`places` has, by rule, the link to the strip."""
    run, indices = evidence.run, evidence.run.values("index")

    def layer_links(sort: str, name: str, layers: list[int], most: int) -> Links:
        """A link to all of them narrows the layer table."""
        links = [(f"#{index}", layer_link(index)) for index in layers[:most]]
        if len(layers) > 1 or (layers and not links):
            label = f"the {counted(len(layers), run.rows)} of the {sort} {name}"
            fragment = f"finding-{name}" if sort == "finding" else f"layers-of-{name}"
            link = widgets.tables["layers"].add_selection(fragment, label, layers)
            links.append((f"all {len(layers):,}" if links else "show in the table", link))
        return links

    def strip_links(findings: list[Finding]) -> Links:
        return [(_IN_THE_STEP, places[one.rule]) for one in findings if one.rule in places][:1]

    by_rule = {
        one.rule: layer_links("finding", one.rule, one.layers, _LINKED * (one.kind != "headline")) + strip_links([one])
        for one in find(evidence)
    }
    advice, fix_links = advice_of(evidence), {}
    for priced in advice.fixes:
        name, layers = priced.fix.name, [indices[position] for position in advice.in_kind_of(run, priced.positions)]
        fix_links[name] = layer_links("fix", name, layers, _LINKED) + strip_links(findings_of(priced.fix, evidence))
    shown: dict[str, list[Shown]] = {"headline": [], "fix": [], "doubt": []}
    for finding in untold_findings(evidence, advice.fixes):
        # No fix takes a whole family away, so that is not predicted.
        gain = "" if finding.kind == "headline" and run.trace else gain_text(finding)
        shown[finding.kind].append(Shown(finding, gain, by_rule[finding.rule]))
    fragments = [link[1:] for links in (*by_rule.values(), *fix_links.values()) for _, link in links]
    return Listing(shown, fix_links, fragments)
