// Keeps a wide or long table readable: it shows that it scrolls sideways, and its header stays in view.
// biome-ignore-all lint/correctness/noUnusedVariables: the other scripts call these; all are joined in one scope.

const FIXED_BARS = ".md-header, .navbar.fixed-top";

/** `scroller` is the box around one table. */
function watchScrolling(scroller, widget) {
  const hint = el("p", { class: "lb-hint lb-sideways", hidden: "" }, "Scroll sideways for more columns →");
  scroller.before(hint);
  const update = () => {
    const unseen = scroller.scrollWidth - scroller.clientWidth;
    hint.hidden = unseen < 2;
    scroller.classList.toggle("lb-more-right", unseen - scroller.scrollLeft >= 2);
    scroller.classList.toggle("lb-more-left", scroller.scrollLeft > 0);
    keepHeaderInView(scroller.querySelector("table"));
  };
  const sizes = new ResizeObserver(update);
  sizes.observe(scroller);
  sizes.observe(scroller.querySelector("table"));
  widget.atEnd(() => sizes.disconnect());
  widget.listen(scroller, "scroll", update, { passive: true });
  widget.listen(window, "scroll", () => keepHeaderInView(scroller.querySelector("table")), { passive: true });
}

/** CSS cannot do this: a sticky header would stick to the box that scrolls sideways, and not to the window. */
function keepHeaderInView(table) {
  const covered = Math.max(0, document.querySelector(FIXED_BARS)?.getBoundingClientRect().bottom ?? 0);
  const { top, height } = table.getBoundingClientRect();
  const room = height - table.tHead.offsetHeight;
  const shift = Math.max(0, Math.min(covered - top, room));
  table.tHead.style.transform = shift ? `translateY(${shift}px)` : "";
}
