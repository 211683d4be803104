// What a reader chose in a table lasts as long as the tab, so that Back finds it again.
// biome-ignore-all lint/correctness/noUnusedVariables: the other scripts call these; all are joined in one scope.

function memoryKey(widget) {
  return `layerbook ${widget.source.href} ${widget.name}`;
}

/** Null where nothing was kept, or the site was rebuilt with other columns since. */
function recall(widget, columnKeys) {
  try {
    const kept = JSON.parse(sessionStorage.getItem(memoryKey(widget)));
    return String(kept?.columnKeys) === String(columnKeys) ? kept.state : null;
  } catch {
    return null; // a browser may refuse storage, as on file://
  }
}

function remember(widget, columnKeys, state) {
  try {
    sessionStorage.setItem(memoryKey(widget), JSON.stringify({ columnKeys, state }));
  } catch {
    // Then Back gives the table as it was at first.
  }
}
