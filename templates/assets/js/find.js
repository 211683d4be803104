// <lb-find>: scans the name, type and shape of every layer for each word typed.

const MOST_MATCHES = 200;
const MOST_RUNS = 8;
const MATCH_COLUMNS = [
  ["name", "Layer", "text", "lb-name"], ["run", "Run", "text"], ["type", "Type", "text"], ["shape", "Shape", "text"],
  ["duration_us", "Time", "us", "lb-main"], ["share_pct", "Share of its run", "pct"],
].map(([key, label, unit, ...role]) => ({ key, label, unit, role }));

/** A table that is written once, from rows of { key: value } with optional { links: { key: address } }. */
function plainTable(columns, rows) {
  const titles = columns.map(({ label, unit, role }) => el("th", { class: [unit === "text" ? "lb-text" : "lb-number", ...role].join(" ") }, label));
  const lines = rows.map((row) => el("tr", {}, ...columns.map((column) => (
    fillCell(el("td"), column, row[column.key] ?? null, row.links?.[column.key], column.role)
  ))));
  const table = el("table", { class: "lb-grid" }, el("thead", {}, el("tr", {}, ...titles)), el("tbody", {}, ...lines));
  return el("div", { class: "lb-scroll" }, table);
}

class FindWidget extends Widget {
  start(index) {
    this.index = index;
    this.texts = index.structures.map(([, names, types, shapes]) => (
      names.map((name, place) => searchText(`${name}\n${types[place] ?? ""}\n${shapes[place] ?? ""}`))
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
    this.listen(window, "hashchange", fromAddress);
    fromAddress();
    this.box.focus();
  }

  search() {
    if (!this.isConnected) return;
    const query = this.box.value.trim();
    history.replaceState(history.state, "", query ? `#${new URLSearchParams({ q: query })}` : location.pathname);
    if (!query) return this.results.replaceChildren();
    const words = wordTests(query);
    const matches = this.scan(words);
    const runs = new Set(matches.map(({ run }) => run)).size;
    const count = `${human(matches.length, "count")} ${matches.length === 1 ? "layer" : "layers"} in ${human(runs, "count")} ${runs === 1 ? "run" : "runs"}`;
    const cut = matches.length > MOST_MATCHES ? ` These are the ${MOST_MATCHES} with the largest share; add a word to narrow them.` : "";
    const rows = matches.sort((a, b) => b.share - a.share).slice(0, MOST_MATCHES).map((match) => this.row(match));
    const table = rows.length ? plainTable(MATCH_COLUMNS, rows) : "";
    this.results.replaceChildren(
      this.matchingRuns(words),
      el("p", { class: "lb-hint" }, matches.length ? `${count}.${cut}` : "No layer matches."),
      table,
    );
    if (table) watchScrolling(table, this);
  }

  matchingRuns(words) {
    const runs = this.index.runs.filter(({ title }) => words.every(({ passes }) => passes(searchText(title))));
    if (!runs.length) return "";
    const links = runs.slice(0, MOST_RUNS).map(({ title, link }) => el("a", { href: link }, title));
    const more = runs.length > MOST_RUNS && el("span", {}, `and ${human(runs.length - MOST_RUNS, "count")} more`);
    return el("p", { class: "lb-links" }, el("span", {}, "Runs of that name:"), ...links, more);
  }

  scan(words) {
    const scanned = new Map(); // runs of one model mostly share their layers, which are then scanned once
    return this.index.runs.flatMap((run) => {
      const title = searchText(run.title);
      const left = words.filter(({ passes }) => !passes(title));
      const needed = left.length ? left : words;
      const key = `${run.structure} ${needed.map(({ word }) => word).join(" ")}`;
      if (!scanned.has(key)) {
        const texts = this.texts[run.structure];
        scanned.set(key, range(texts.length).filter((place) => needed.every(({ passes }) => passes(texts[place]))));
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
