// Each bar starts where the one above it ends, and the last is their sum.

CHART_KINDS.waterfall = (set, chart, widget) => {
  let reached = 0;
  const bars = range(set.size).filter((row) => set.value("change_us", row)).map((row) => {
    const change = set.value("change_us", row);
    const series = change > 0 ? "more time" : "less time";
    return { label: set.value("label", row), start: reached, end: (reached += change), change, series };
  });
  bars.push({ label: chart.total, start: 0, end: reached, change: reached, series: "whole change" });
  const rows = bars.map((bar, line) => {
    const text = human(bar.change, "change_us");
    return { ...bar, line, far: Math.max(bar.start, bar.end), text, tip: { Part: shorten(bar.label, 200), Change: text } };
  });
  return {
    spec: "ranked",
    datasets: { rows },
    names: { x: "Change so far", unit: "change_us" },
    params: { ...lineLabels(bars.map(({ label }) => label), widget.drawnWidth), span: spanWithRoom(rows, widget.drawnWidth) },
    size: { height: 23 * rows.length },
    series: ["whole change", "more time", "less time"],
  };
};
