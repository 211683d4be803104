// One bar per run, split by family. It follows the filters of the table of runs.

const MOST_MIXES = 40;

CHART_KINDS.mix = (set, chart, widget) => {
  let shown = set.rows;
  if (shown.length > MOST_MIXES) {
    const firsts = new Map(shown.toReversed().map((row) => [set.value(chart.group, row), row]));
    shown = (firsts.size > 1 ? [...firsts.values()].sort((a, b) => a - b) : shown).slice(0, MOST_MIXES);
  }
  const rows = shown.flatMap((row, line) => {
    let start = 0;
    return chart.values.filter((key) => set.value(key, row)).map((series) => ({
      line, series, start, end: (start += set.value(series, row)),
      tip: set.tip(row, [chart.label, series]),
      link: set.link(chart.link, row),
    }));
  });
  const thinned = `${shown.length} of ${human(set.rows.length, "count")} runs are shown; filter the table to see others.`;
  return {
    datasets: { rows },
    names: chart,
    params: lineLabels(shown.map((row) => set.value(chart.label, row)), widget.drawnWidth),
    size: { height: 26 * Math.max(1, shown.length) },
    series: presentFamilies(rows),
    hint: shown.length < set.rows.length ? thinned : "Click a bar for its run.",
  };
};
