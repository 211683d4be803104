// One column against another, on logarithmic axes: a prefill has thousands of tokens, and a decode a few.

const SCATTER_MARGIN = 1.15;

/** An axis that just holds some values. Ticks are round numbers, and fewer the further the values spread. */
function snugLogAxis(values) {
  const low = values.reduce((a, b) => Math.min(a, b)) / SCATTER_MARGIN;
  const high = values.reduce((a, b) => Math.max(a, b)) * SCATTER_MARGIN;
  const spread = high / low;
  const digits = spread > 300 ? [1] : spread > 8 ? [1, 2, 5] : [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8];
  const ticks = decades([low, high]).ticks.flatMap((power) => digits.map((digit) => digit * power));
  return { span: [low, high], ticks: ticks.filter((tick) => tick >= low && tick <= high) };
}

CHART_KINDS.scatter = (set, chart) => {
  const rows = range(set.size)
    .filter((row) => set.value(chart.x, row) > 0 && set.value(chart.y, row) > 0)
    .map((row) => ({
      x: set.value(chart.x, row),
      y: set.value(chart.y, row),
      series: set.value(chart.colour, row),
      tip: set.tip(row, chart.tip),
    }));
  const [x, y] = ["x", "y"].map((axis) => snugLogAxis(rows.length ? rows.map((row) => row[axis]) : [1]));
  const [across, up] = [set.byKey.get(chart.x), set.byKey.get(chart.y)];
  return {
    datasets: { rows },
    names: { x: across.label, y: up.label, unit: up.unit },
    params: { x_span: x.span, x_ticks: x.ticks, y_span: y.span, y_ticks: y.ticks },
    series: [...new Set(rows.map(({ series }) => series))],
  };
};
