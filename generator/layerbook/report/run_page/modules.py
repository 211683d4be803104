"""The model's structure: its tree of modules, and the layers that it repeats."""

from __future__ import annotations

import heapq
from collections.abc import Iterator

import numpy as np

from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.module_tree import Node, module_tree
from layerbook.analysis.totals import shares_pct
from layerbook.model.columns import COLUMNS, Column
from layerbook.model.layers import divide
from layerbook.model.modules import without_repeats
from layerbook.report.widgets import SHARE, Chart, Table, Widgets

_MOST_NODES = 2000
_PASSES = ("forward", "recomputation", "backward")
_COUNT = Column("count", "Layers", "count")


def add(evidence: Evidence, widgets: Widgets) -> None:
    if evidence.totals.layers_us and (tree := module_tree(evidence.run)):
        widgets.tables["modules"], thinned = _tree_table(evidence, tree)
        hint = f"Only the {_MOST_NODES:,} largest boxes are drawn." if thinned else ""
        widgets.charts["modules"] = Chart("icicle", "Time by module", "modules", {"hint": hint})
        if tree.phase_us.get("backward") and (passes := _passes_table(tree, evidence.totals.layers_us)):
            widgets.tables["module-passes"] = passes
    # The table by shape says the same, and more.
    if not evidence.shapes and any(evidence.time_of(repeats.positions) for repeats in evidence.repeated_layers):
        widgets.tables["repeats"] = _repeats_table(evidence, widgets)


def _tree_table(evidence: Evidence, root: Node) -> tuple[Table, bool]:
    """The largest nodes, each after its parent, with where it starts on the axis of time."""
    waiting: list[tuple[float, int, Node, int | None, float]] = [(-root.duration_us, 0, root, None, 0.0)]
    rows: list[tuple[Node, int | None, float]] = []
    serial = 0
    while waiting and len(rows) < _MOST_NODES:
        _, _, node, parent, start = heapq.heappop(waiting)
        rows.append((node, parent, start))
        for child in node.children:
            if child.duration_us:
                serial += 1
                heapq.heappush(waiting, (-child.duration_us, serial, child, len(rows) - 1, start))
                start += child.duration_us
    nodes, indices = [node for node, _, _ in rows], evidence.run.values("index")
    durations = np.array([node.duration_us for node in nodes])
    table = Table(preview=0)
    table.add(Column("label", "Module"), [node.label for node in nodes])
    table.add(Column("parent", "Parent", "id"), [parent for _, parent, _ in rows])
    table.add(Column("start_us", "Start", "us"), np.round([start for _, _, start in rows], 3))
    table.add(COLUMNS["duration_us"], durations.round(3)).add(_COUNT, [node.count for node in nodes])
    table.add(Column("family", "Mostly"), [node.family for node in nodes])
    table.add(Column("index", "Slowest layer", "id"), [indices[node.position] for node in nodes])
    if root.phase_us.get("backward"):
        backward = Column("backward_pct", "Backward work", "pct", "Of the box's own time.")
        table.add(backward, [round(100 * node.phase_us.get("backward", 0) / node.duration_us, 1) for node in nodes])
    table.options["anchor"] = "layer"
    return table, bool(waiting)


def _modules_within(node: Node, above: str = "") -> Iterator[tuple[str, Node]]:
    for child in node.children:
        if child.children:
            yield above + child.label, child
            yield from _modules_within(child, f"{above}{child.label}/")


def _passes_table(root: Node, layers_us: float) -> Table | None:
    """Each module's forward and backward work, with that of the modules within it, the costliest first."""
    trained = [(path, node) for path, node in _modules_within(root) if node.phase_us.get("backward")]
    rows = sorted(trained, key=lambda row: -row[1].duration_us)[:_MOST_NODES]
    if not rows:
        return None
    table = Table(preview=8, options={"noun": "modules"})
    paths = [path for path, _ in rows]
    # A module's parent is enough to know it by, and whole paths would all begin alike.
    names = ["/".join(without_repeats(path.split("/")[-2:])) for path in paths]
    table.add(Column("name", "Module", "text", "With the modules within it."), names)
    table.add(Column("module", "Path"), paths, hidden=True)
    times_us = {phase: np.array([node.phase_us.get(phase, 0) for _, node in rows]) for phase in _PASSES}
    for phase, times in times_us.items():
        if times.any():
            table.add(Column(f"{phase}_us", phase.capitalize(), "us"), times.round(3))
    ratio = Column("ratio", "Backward to forward", "ratio", "About 2 is usual for a GEMM or a convolution.")
    table.add(ratio, divide(times_us["backward"], times_us["forward"]))
    return table.add(SHARE, shares_pct(np.array([node.duration_us for _, node in rows]), layers_us))


def _repeats_table(evidence: Evidence, widgets: Widgets) -> Table:
    timed = [(evidence.times[repeats.positions].tolist(), repeats) for repeats in evidence.repeated_layers]
    timed = sorted((entry for entry in timed if any(entry[0])), key=lambda entry: -sum(entry[0]))
    groups, sums = [repeats for _, repeats in timed], np.array([sum(times) for times, _ in timed])
    indices = evidence.run.values("index")
    links: list[str | None] = []
    for number, repeats in enumerate(groups, 1):
        label = f"{len(repeats.positions):,} {repeats.type} layers of the same shapes"
        chosen = [indices[position] for position in repeats.positions]
        links.append(widgets.tables["layers"].add_selection(f"twins-{number}", label, chosen))  # a released address
    table = Table(preview=8, options={"noun": "sets"})
    table.add(COLUMNS["type"], [repeats.type for repeats in groups], links=links)
    table.add(_COUNT, [len(repeats.positions) for repeats in groups])
    table.add(COLUMNS["duration_us"], sums).add(SHARE, shares_pct(sums, evidence.totals.layers_us))
    table.add(Column("min_us", "Fastest", "us", "The fastest layer of the set."), [min(times) for times, _ in timed])
    table.add(Column("max_us", "Slowest", "us", "The slowest layer of the set."), [max(times) for times, _ in timed])
    table.add(COLUMNS["input_shape"], [repeats.input_shape for repeats in groups])
    return table.add(COLUMNS["output_shape"], [repeats.output_shape for repeats in groups])
