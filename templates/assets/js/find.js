// <lb-find>: scans the name, type and shape of every layer for each word typed.

const MOST_MATCHES = 200;
const MATCH_COLUMNS = [
  ["name", "Layer", "text"], ["run", "Run", "text"], ["type", "Type", "text"], ["shape", "Shape", "text"],
  ["duration_us", "Time", "us"], ["share_pct", "Share of its run", "pct"],
].map(([key, label, unit]) => ({ key, label, unit }));

/** A table that is written once, from rows of { key: value } with optional { links: { key: address } }. */
function plainTable(columns, rows) {
  const titles = columns.map(({ label, unit }) => el("th", { class: unit === "text" ? "lb-text" : "lb-number" }, label));
  const lines = rows.map((row) => el("tr", {}, ...columns.map((column) => (
    fillCell(el("td"), column, row[column.key] ?? null, row.links?.[column.key])
  ))));
  const table = el("table", { class: "lb-grid" }, el("thead", {}, el("tr", {}, ...titles)), el("tbody", {}, ...lines));
  return el("div", { class: "lb-scroll" }, table);
}

// Frameworks write shapes as [1,3,8], [1 3 8] or 1x3x8. All three find each other.
const comparable = (text) => text.toLowerCase().replace(/(?<=\d)(?:, ?| |x|×)(?=\d)/g, "x");

class FindWidget extends Widget {
  start(index) {
    this.index = index;
    this.texts = index.structures.map(([, names, types, shapes]) => (
      names.map((name, place) => comparable(`${name}\n${types[place] ?? ""}\n${shapes[place] ?? ""}`))
    ));
    this.box = el("input", {
      type: "search", class: "lb-input lb-large", placeholder: "conv0, Softmax, 56x56", "aria-label": "Find a layer",
      oninput: debounced(() => this.search(), 60),
    });
    this.results = el("div", { "aria-live": "polite" });
    this.replaceChildren(this.box, this.results);
    const fromAddress = () => {
      this.box.value = new URLSearchParams(location.hash.slice(1)).get("q") ?? "";
      this.search();
    };
    addEventListener("hashchange", fromAddress);
    fromAddress();
    this.box.focus();
  }

  search() {
    const query = this.box.value.trim();
    history.replaceState(null, "", query ? `#${new URLSearchParams({ q: query })}` : location.pathname);
    if (!query) return this.results.replaceChildren();
    const matches = this.scan(comparable(query).split(/\s+/));
    const runs = new Set(matches.map(({ run }) => run)).size;
    const count = `${human(matches.length, "count")} ${matches.length === 1 ? "layer" : "layers"} in ${human(runs, "count")} ${runs === 1 ? "run" : "runs"}`;
    const cut = matches.length > MOST_MATCHES ? ` These are the ${MOST_MATCHES} with the largest share; add a word to narrow them.` : "";
    const rows = matches.sort((a, b) => b.share - a.share).slice(0, MOST_MATCHES).map((match) => this.row(match));
    this.results.replaceChildren(
      el("p", { class: "lb-hint" }, matches.length ? `${count}.${cut}` : "No layer matches."),
      rows.length ? plainTable(MATCH_COLUMNS, rows) : "",
    );
  }

  scan(words) {
    const scanned = new Map(); // runs of one model mostly share their layers, which are then scanned once
    return this.index.runs.flatMap((run) => {
      const title = run.title.toLowerCase();
      const left = words.filter((word) => !title.includes(word));
      const needed = left.length ? left : words;
      const key = `${run.structure} ${needed.join(" ")}`;
      if (!scanned.has(key)) {
        const texts = this.texts[run.structure];
        scanned.set(key, range(texts.length).filter((place) => needed.every((word) => texts[place].includes(word))));
      }
      return scanned.get(key).map((place) => ({ run, place, share: run.total ? (100 * run.times[place]) / run.total : 0 }));
    });
  }

  row({ run, place, share }) {
    const [index, name, type, shape] = this.index.structures[run.structure].map((values) => values[place]);
    const time = run.times[place];
    const links = { name: `${run.link}#layer-${index}`, run: run.link };
    return { name, run: run.title, type, shape: shape || null, duration_us: time, share_pct: time === null ? null : share, links };
  }
}
