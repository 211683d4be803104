// Zooming a chart by dragging, with a mouse or a finger, and by buttons.
// biome-ignore-all lint/correctness/noUnusedVariables: the other scripts call these; all are joined in one scope.

const LEAST_DRAG_PIXELS = 6;

function hideTooltip() {
  document.getElementById("vg-tooltip-element")?.classList.remove("visible");
}

/**
 * Calls `zoom({ x, y })` with the ranges that were dragged over, in the chart's own units.
 * `y` is null unless `bothAxes` is set. A finger never gives one, since its vertical moves scroll the page.
 */
function dragToZoom(widget, view, zoom, bothAxes = false) {
  const svg = widget.canvas.querySelector("svg");
  widget.canvas.classList.add("lb-zoomable");
  svg.addEventListener("pointerdown", (down) => {
    if (down.button) return;
    widget.state.dragged = false;
    const frame = svg.getBoundingClientRect();
    const hasHeight = bothAxes && down.pointerType === "mouse";
    const box = el("div", { class: "lb-brush" });
    const drag = new AbortController();
    const on = (type, action) => addEventListener(type, action, { signal: drag.signal, capture: true });
    const pixelsTo = (event) => ({
      x: [down.clientX, event.clientX].map((x) => x - frame.left).sort((a, b) => a - b),
      y: hasHeight ? [down.clientY, event.clientY].map((y) => y - frame.top).sort((a, b) => a - b) : [0, frame.height],
    });
    const finish = () => {
      drag.abort();
      box.remove();
    };
    on("pointermove", (move) => {
      const { x, y } = pixelsTo(move);
      widget.state.dragged ||= x[1] - x[0] >= LEAST_DRAG_PIXELS;
      if (!widget.state.dragged) return;
      box.style.cssText = `left:${x[0]}px;width:${x[1] - x[0]}px;top:${y[0]}px;height:${y[1] - y[0]}px`;
      widget.canvas.append(box);
    });
    on("pointercancel", () => {
      finish();
      hideTooltip();
    });
    on("pointerup", (up) => {
      finish();
      const { x, y } = pixelsTo(up);
      if (x[1] - x[0] < LEAST_DRAG_PIXELS) return;
      hideTooltip();
      const [left, top] = view.origin();
      const values = (axis, pixels, offset) =>
        pixels.map((pixel) => view.scale(axis).invert(pixel - offset)).sort((a, b) => a - b);
      zoom({ x: values("x", x, left), y: hasHeight ? values("y", y, top + CHART_PADDING.top) : null });
    });
  });
}

/** For a chart along one axis. `span` is what it shows of `whole`, and `show(null)` resets it. */
function zoomButtons(span, whole, show, leastLength = 0) {
  const length = span[1] - span[0];
  const isZoomed = span[0] > whole[0] || span[1] < whole[1];
  const showFrom = (start, shown) => {
    const from = Math.max(whole[0], Math.min(start, whole[1] - shown));
    show([from, from + shown]);
  };
  return [
    isZoomed && button("Earlier", () => showFrom(span[0] - length / 2, length)),
    isZoomed && button("Later", () => showFrom(span[0] + length / 2, length)),
    isZoomed && button("Reset zoom", () => show(null)),
    length > leastLength && button("Zoom in", () => showFrom(span[0] + length / 3, length / 3)),
  ].filter(Boolean);
}
