// Horizontal bars, the longest first. A long tail becomes one bar, so that the chart still adds up.

const MOST_LINES = 12;

/** The range of the bars, with room on the right for the value written after the longest. */
function spanWithRoom(rows, width) {
  const ends = rows.flatMap(({ start, end }) => [start, end]);
  const [low, high] = [Math.min(0, ...ends), Math.max(0, ...ends)];
  return [low, high + ((high - low || 1) * 110) / width];
}

CHART_KINDS.ranked = (set, chart, widget) => {
  const column = set.byKey.get(chart.value);
  const value = (row) => column.values[row];
  const order = range(set.size).filter(value).sort((a, b) => (chart.in_order ? a - b : Math.abs(value(b)) - Math.abs(value(a))));
  const tail = order.length > MOST_LINES && !chart.in_order ? order.splice(MOST_LINES - 1) : [];
  const bars = order.map((row) => ({
    label: set.value(chart.label, row),
    end: value(row),
    series: set.value("family", row) ?? "other",
    tip: set.tip(row, [chart.label, "family", chart.value, "count", "launches", "duration_us", "share_pct"]),
    link: set.link(chart.label, row),
  }));
  if (tail.length) {
    const [label, end] = [`${human(tail.length, "count")} others`, tail.reduce((sum, row) => sum + value(row), 0)];
    bars.push({ label, end, series: "other", tip: { [label]: human(end, column.unit) } });
  }
  const rows = bars.map((bar, line) => (
    { ...bar, line, start: 0, far: Math.max(0, bar.end), text: human(bar.end, column.unit) }
  ));
  return {
    datasets: { rows },
    names: { x: column.label, unit: column.unit },
    params: { ...lineLabels(bars.map(({ label }) => label), widget.drawnWidth), span: spanWithRoom(rows, widget.drawnWidth) },
    size: { height: 23 * rows.length },
    series: presentFamilies(rows),
    colours: chart.in_order ? [""] : undefined,
    legend: chart.label !== "family",
  };
};
