// Points on logarithmic axes under one roof or none. Suspect counters are crosses.

const MOST_POINTS = 2500;

/** A range of whole powers of ten around some values, with its ticks. */
function decades(values) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.3));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.3));
  return { span: [10 ** low, 10 ** high], ticks: range(high - low + 1).map((power) => 10 ** (low + power)) };
}

CHART_KINDS.roofline = (set, chart) => {
  const time = (row) => set.value(chart.size ?? "duration_us", row) ?? 0;
  const known = set.rows.filter((row) => set.value("intensity", row) > 0 && set.value("gflops_per_s", row) > 0);
  const shown = known.toSorted((a, b) => time(b) - time(a)).slice(0, MOST_POINTS);
  const rows = shown.map((row) => ({
    x: set.value("intensity", row),
    y: set.value("gflops_per_s", row),
    area: chart.size === false ? 110 : 16 + (520 * time(row)) / (time(shown[0]) || 1),
    shape: set.value("bound", row) === "suspect" ? "cross" : "circle",
    series: set.value(chart.colour ?? "family", row) ?? "unknown",
    tip: set.tip(row, [...chart.tip, "intensity", "gflops_per_s"]),
    link: set.link(chart.link ?? "index", row),
  }));
  const whole = [chart.whole].filter((one) => one?.intensity && one.gflops_per_s).map((one) => ({
    x: one.intensity,
    y: one.gflops_per_s,
    label: one.suspect ? "whole run (suspect)" : "whole run",
    tip: { Intensity: human(one.intensity, "intensity"), Throughput: human(one.gflops_per_s, "gflops") },
  }));
  const used = chart.roofs.filter(({ label }) => !set.byKey.has("roof") || shown.some((row) => set.value("roof", row) === label));
  const corners = used.map(({ ridge, gflops }) => ({ x: ridge, y: gflops }));
  const all = [...rows, ...whole, ...corners, ...(rows.length ? [] : [{ x: 1, y: 1 }])];
  const [x, y] = [decades(all.map(({ x }) => x)), decades(all.map(({ y }) => y))];
  const roofs = used.flatMap(({ label, gflops, gb_per_s, ridge }) => {
    const start = Math.max(x.span[0], y.span[0] / gb_per_s);
    return [[start, start * gb_per_s], [ridge, gflops], [x.span[1], gflops]].map(([x, y]) => ({ x, y, roof: label }));
  });
  const ridges = used.map(({ label, gflops, ridge }) => ({ x: ridge, y: gflops, floor: y.span[0], edge: x.span[1], label }));
  const hints = [
    chart.size !== false && "Area shows time.",
    rows.some(({ shape }) => shape === "cross") && "Crosses have suspect DRAM counters.",
    known.length > shown.length && `The ${human(MOST_POINTS, "count")} slowest of ${human(known.length, "count")} are drawn.`,
  ];
  return {
    datasets: { rows, whole, roofs, ridges },
    params: { x_span: x.span, x_ticks: x.ticks, y_span: y.span, y_ticks: y.ticks },
    series: chart.colour ? [...new Set(rows.map(({ series }) => series))].sort() : presentFamilies(rows),
    hint: hints.filter(Boolean).join(" "),
  };
};
