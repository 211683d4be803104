// A bar per layer or step, in order. Dragging zooms in.

const MOST_BARS = 1200;

CHART_KINDS.sequence = (set, chart, widget) => {
  const index = (row) => set.value("index", row);
  const height = (row) => chart.values.reduce((sum, key) => sum + Math.abs(set.value(key, row) ?? 0), 0);
  const { zoom } = widget.state;
  const inView = range(set.size).filter((row) => !zoom || (index(row) >= zoom[0] && index(row) <= zoom[1]));
  inView.sort((a, b) => index(a) - index(b));
  const per = Math.ceil(inView.length / MOST_BARS);
  const gap = inView.length * 4 < widget.drawnWidth ? 0.1 : 0;
  const stacked = chart.values.length > 1;
  const [rows, slots] = [[], []];
  for (let first = 0; first < inView.length; first += per) {
    const group = inView.slice(first, first + per);
    const row = group.reduce((best, other) => (height(other) > height(best) ? other : best));
    const [left, right] = [index(group[0]) - 0.5, index(group.at(-1)) + 0.5];
    const link = set.link("index", row);
    const [low = 0, high = 0] = (chart.spread ?? []).map((key) => set.value(key, row));
    const keys = chart.tip ?? ["index", "name", "type", "shape", "input_shape", "duration_us", "mean_us", "share_pct"];
    const tip = set.tip(row, [...keys, ...chart.values, ...(chart.spread ?? [])]);
    slots.push({ left, right, middle: (left + right) / 2, low, high, tip, link });
    let bottom = 0;
    for (const key of chart.values.filter((key) => set.value(key, row))) {
      const series = stacked ? set.byKey.get(key).label : set.value(chart.colour ?? "family", row);
      rows.push({ left: left + gap, right: right - gap, bottom, top: (bottom += set.value(key, row)), series });
    }
  }
  const zoomTo = (span) => {
    if (span && !range(set.size).some((row) => index(row) >= span[0] && index(row) <= span[1])) return;
    widget.state.zoom = span;
    widget.redraw();
  };
  const span = [slots[0].left, slots.at(-1).right];
  const whole = (widget.state.whole ??= span);
  const hints = [
    per > 1 && `Each bar is the largest of ${per} neighbours; zoom in to see them all.`,
    chart.spread && "Lines span the fastest to the slowest step.",
    set.size > 20 && "Drag to zoom.",
    set.options.anchor && "Click a bar for its row.",
  ];
  return {
    datasets: { rows, slots },
    names: chart,
    params: { span },
    series: stacked ? chart.values.map((key) => set.byKey.get(key).label)
      : chart.colour ? [...new Set([chart.first, ...rows.map(({ series }) => series)])] : presentFamilies(rows),
    colours: chart.colours,
    hint: hints.filter(Boolean).join(" "),
    controls: set.size > 20 || zoom ? zoomButtons(zoom ?? span, whole, zoomTo, 12) : [],
    listen: (view) => dragToZoom(widget, view, ({ x }) => zoomTo(x)),
  };
};
