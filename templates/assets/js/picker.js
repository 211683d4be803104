// <lb-picker>: joins the layers of two runs by name, and subtracts. Judging a difference is left to `layerbook compare`.

const DIFFERENCE_COLUMNS = [["base_us", "Base", "us"], ["new_us", "New", "us"], ["change_us", "Change", "change_us"]];

/** Rows of { base_us, new_us } for the keys of both sides, the largest difference first. */
function joined(sides, describe) {
  const rows = new Map();
  sides.forEach((set, side) => {
    const field = side ? "new_us" : "base_us";
    for (const { key, row, ...cells } of describe(set)) {
      if (!rows.has(key)) rows.set(key, { base_us: null, new_us: null, sides: new Set() });
      const entry = Object.assign(rows.get(key), cells);
      const time = set.value("mean_us", row) ?? set.value("duration_us", row); // medians do not add up
      if (time !== null) entry[field] += time;
      entry.sides.add(side);
    }
  });
  for (const row of rows.values()) {
    row.change_us = Number((row.new_us - row.base_us).toPrecision(12));
    row.found = row.sides.size === 2 ? "both" : row.sides.has(0) ? "base only" : "new only";
  }
  return [...rows.values()].sort((a, b) => Math.abs(b.change_us) - Math.abs(a.change_us));
}

function layersByName(set) {
  const seen = new Map();
  return range(set.size).map((row) => {
    const [name, family] = [set.value("name", row), set.value("family", row)];
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return { key: `${seen.get(name)} ${name}`, row, name, family, link: set.link("index", row) };
  });
}

function layersByFamily(set) {
  return range(set.size).map((row) => ({ key: set.value("family", row), row, family: set.value("family", row) }));
}

function tableOf(columns, rows, options) {
  const data = columns.map(([key]) => rows.map((row) => row[key]));
  return { columns, data, links: {}, hidden: [], interactive: true, ...options };
}

class PickerWidget extends Widget {
  async start({ runs }) {
    this.runs = new Map(runs.map((run) => [run.id, run]));
    this.selects = { base: this.choice("base", runs), new: this.choice("new", runs) };
    this.results = el("div");
    const labelled = Object.entries(this.selects).flatMap(([side, select]) => (
      [el("label", { for: select.id }, side === "base" ? "Base" : "New"), select]
    ));
    this.replaceChildren(el("div", { class: "lb-choices" }, ...labelled), this.results);
    addEventListener("hashchange", () => this.show());
    await this.show();
  }

  choice(side, runs) {
    const groups = new Map();
    for (const { id, model, label, unlisted } of runs) {
      if (!groups.has(model)) groups.set(model, el("optgroup", { label: model }));
      groups.get(model).append(Object.assign(el("option", { value: id }, `${model}: ${label}`), { hidden: Boolean(unlisted) }));
    }
    const onchange = () => {
      location.hash = new URLSearchParams(Object.entries(this.selects).map(([side, { value }]) => [side, value]));
    };
    const none = el("option", { value: "" }, "Choose a run");
    return el("select", { id: `lb-${side}`, class: "lb-input", onchange }, none, ...groups.values());
  }

  async show() {
    const address = location.hash;
    const wanted = ["base", "new"].map((side) => new URLSearchParams(address.slice(1)).get(side));
    const runs = wanted.map((id) => this.runs.get(id));
    Object.values(this.selects).forEach((select, side) => { select.value = runs[side]?.id ?? ""; });
    if (!runs.every(Boolean)) {
      const gone = wanted.some((id, side) => id && !runs[side]);
      return this.results.replaceChildren(gone ? el("p", { class: "lb-warning" }, "This site no longer has that run.") : "");
    }
    const sources = runs.map(({ id }) => new URL(`../runs/${id}/data.js`, this.source));
    const sides = await Promise.all(sources.map(async (source) => DataSet.of(await load(source), "layers", source)));
    if (address === location.hash) this.results.replaceChildren(...this.differences(runs, sides));
  }

  differences(runs, sides) {
    const layers = joined(sides, layersByName);
    const names = [["name", "Name", "text"], ["found", "Presence", "text"], ...DIFFERENCE_COLUMNS, ["family", "Family", "text"]];
    const payload = {
      tables: {
        families: tableOf([["family", "Family", "text"], ...DIFFERENCE_COLUMNS], joined(sides, layersByFamily), { noun: "families" }),
        layers: tableOf(names, layers, { noun: "layers", filters: ["found"], links: { name: layers.map(({ link }) => link) } }),
      },
      charts: { families: { kind: "ranked", title: "Change by family", table: "families", label: "family", value: "change_us" } },
    };
    const widget = (tag, name) => Object.assign(el(tag, { src: this.source, name }), { payload });
    const shared = layers.filter(({ found }) => found === "both").length;
    const cautions = this.cautions(runs);
    return [
      this.tiles(runs),
      cautions.length ? el("p", { class: "lb-warning" }, cautions.join(" ")) : "",
      el("p", {}, "These differences may be noise. For a verdict, and to match renamed or renumbered layers, run this in the traces folder:"),
      el("pre", {}, el("code", {}, `layerbook compare ${runs[0].argument} ${runs[1].argument}`)),
      el("h2", {}, "By family"),
      widget("lb-chart", "families"),
      widget("lb-table", "families"),
      el("h2", {}, "By layer"),
      el("p", { class: "lb-hint" }, `${human(shared, "count")} of ${human(layers.length, "count")} names stand in both runs.`),
      widget("lb-table", "layers"),
    ];
  }

  tiles([base, next]) {
    const measure = base.wall.time_us && next.wall.time_us && base.basis === next.basis ? "wall" : "sum";
    const [before, after] = [base, next].map((run) => run[measure].time_us);
    const figures = [["Base", human(before, "us"), base[measure].kind], ["New", human(after, "us"), next[measure].kind]];
    if (before && base.basis === next.basis) {
      figures.push(["Change", human(100 * (after / before - 1), "change_pct"), human(after - before, "change_us")]);
    }
    return el("dl", { class: "lb-tiles" }, ...figures.map(([label, value, remark]) => (
      el("div", {}, el("dt", {}, label), el("dd", {}, el("strong", {}, value), el("span", {}, remark)))
    )));
  }

  cautions([base, next]) {
    const differing = Object.keys(base.facts).filter((name) => base.facts[name] !== next.facts[name]);
    return [
      ...differing.map((name) => `${name} differs: ${base.facts[name] ?? "unknown"} against ${next.facts[name] ?? "unknown"}.`),
      ...(base.basis === next.basis ? [] : ["The basis differs: one run gives a step, the other a whole capture, so times cannot be compared."]),
    ];
  }
}
