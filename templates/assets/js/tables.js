// <lb-table>: adds a download to a plain table, or replaces it with one that sorts, searches and pages.

let dataTables;

async function loadDataTables() {
  const source = await load(new URL("datatables.js", ASSETS));
  const bundle = await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  return bundle.jQuery;
}

function fillCell(cell, column, value, link) {
  const text = human(value, column.unit);
  cell.classList.add(column.unit === "text" ? "lb-text" : "lb-number");
  if (/^\w+$/.test(column.key)) cell.classList.add(`lb-col-${column.key}`);
  if (column.key === "family") cell.dataset.family = text;
  if (column.key === "status" || column.key === "verdict") cell.dataset.status = text;
  if (column.key === "share_pct" && value) cell.style.setProperty("--share", `${value}%`);
  const shown = column.key === "cause" ? text : shorten(text, 160);
  if (value !== null && (String(value) !== shown || shown.length > 20)) cell.title = value;
  const pieces = shown.split(/(?<=\/)/).flatMap((piece, place) => (place ? [el("wbr"), piece] : [piece]));
  cell.replaceChildren(...(link && value !== null ? [el("a", { href: link }, ...pieces)] : pieces));
  return cell;
}

class TableWidget extends Widget {
  async start(payload) {
    this.set = DataSet.of(payload, this.name, this.source);
    if (!this.set.options.interactive) {
      this.append(el("div", { class: "lb-actions" }, this.downloadButton(() => this.set.rows)));
      return;
    }
    const jQuery = await (dataTables ??= loadDataTables());
    const titles = this.set.columns.map(({ label, meaning, unit }) => (
      el("th", { title: meaning || null, class: unit === "text" ? "lb-text" : "lb-number" }, label)
    ));
    const table = el("table", { class: "lb-grid" }, el("thead", {}, el("tr", {}, ...titles)));
    this.banner = el("p", { class: "lb-banner", hidden: "" });
    this.replaceChildren(this.toolbar(), this.banner, table);
    this.grid = jQuery(table).DataTable(this.settings());
    this.grid.search.fixed("chosen", (_, { row }) => this.passes(row));
    if (this.set.options.anchor) this.followLinks();
  }

  settings() {
    const { columns, options, size } = this.set;
    const noun = options.noun ?? "rows";
    const place = (key) => columns.findIndex((column) => column.key === key);
    const paged = size > 25;
    return {
      data: range(size).map((row) => ({ row })),
      columns: columns.map((column) => {
        const within = options.sort_within?.[column.key]?.map(place).filter((found) => found >= 0);
        const linked = !options.anchor || column.key === "index";
        const text = column.unit === "text";
        return {
          // Unknown numbers sort below all others. `createdCell` writes what is shown, so nothing is parsed as HTML.
          data: ({ row }, purpose) => (purpose === "display" ? "" : column.values[row] ?? (text ? "" : -Infinity)),
          createdCell: (cell, _, { row }) => (
            fillCell(cell, column, column.values[row], linked && this.set.link(column.key, row))
          ),
          type: text ? "string" : "num",
          searchable: false,
          visible: !options.hidden.includes(column.key),
          orderSequence: text || column.unit === "id" ? ["asc", "desc", ""] : ["desc", "asc", ""],
          ...(within && { orderData: [...within, place(column.key)] }),
        };
      }),
      order: [],
      autoWidth: false,
      paging: paged,
      pageLength: options.anchor || options.filters ? 25 : 15,
      lengthMenu: [15, 25, 100, 1000],
      layout: { topStart: null, topEnd: null, bottomStart: ["info"], bottomEnd: paged ? ["pageLength", "paging"] : null },
      language: {
        info: `Showing _START_ to _END_ of _TOTAL_ ${noun}`,
        infoEmpty: `No ${noun}`,
        infoFiltered: "(of _MAX_ in all)",
        lengthMenu: "_MENU_ a page",
        zeroRecords: "Nothing matches.",
      },
    };
  }

  toolbar() {
    const { columns, options } = this.set;
    this.words = [];
    this.choices = new Map();
    this.box = el("input", { type: "search", class: "lb-input", placeholder: "Search", "aria-label": "Search the table" });
    this.box.addEventListener("input", debounced(() => this.refilter(), this.set.size > 5000 ? 150 : 0));
    const toggles = columns.map(({ key, label }, place) => el("label", {}, el("input", {
      type: "checkbox",
      checked: !options.hidden.includes(key) && "",
      onchange: (event) => this.grid.column(place).visible(event.target.checked),
    }), label));
    const menu = el("div", { class: "lb-menu", hidden: "" }, ...toggles);
    const chooser = el("div", { class: "lb-chooser" }, button("Columns", () => { menu.hidden = !menu.hidden; }), menu);
    document.addEventListener("click", (event) => { menu.hidden ||= !chooser.contains(event.target); });
    const shownRows = () => this.grid.rows({ search: "applied", order: "applied" }).data().toArray().map(({ row }) => row);
    const filters = (options.filters ?? []).map((key) => this.filter(key));
    return el("div", { class: "lb-toolbar" }, this.box, ...filters, chooser, this.downloadButton(shownRows));
  }

  filter(key) {
    const column = this.set.byKey.get(key);
    const values = [...new Set(column?.values)];
    if (values.length < 2) return null;
    values.sort((a, b) => (a === null) - (b === null) || String(a).localeCompare(b, "en", { numeric: true }));
    const choices = values.map((value, place) => el("option", { value: place }, value ?? "not recorded"));
    return el("select", {
      class: "lb-input",
      "aria-label": column.label,
      onchange: ({ target }) => {
        if (target.value === "") this.choices.delete(key);
        else this.choices.set(key, values[target.value]);
        this.refilter();
      },
    }, el("option", { value: "" }, `Any ${column.label.toLowerCase()}`), ...choices);
  }

  downloadButton(rows) {
    return button("Download as CSV", () => download(this.fileName("csv"), this.set.csv(rows()), "text/csv"));
  }

  passes(row) {
    if (this.selection && !this.selection.has(this.set.value("index", row))) return false;
    for (const [key, value] of this.choices) if (this.set.value(key, row) !== value) return false;
    if (!this.words.length) return true;
    const searched = this.set.columns.filter(({ unit }) => unit === "text" || unit === "id");
    const text = searched.map(({ values }) => values[row] ?? "").join("\n").toLowerCase();
    return this.words.every((word) => text.includes(word));
  }

  refilter() {
    this.words = this.box.value.toLowerCase().split(/\s+/).filter(Boolean);
    this.grid.draw();
    if (this.set.options.filters) this.set.filter(range(this.set.size).filter((row) => this.passes(row)));
  }

  followLinks() {
    addEventListener("hashchange", () => this.reveal());
    // A second click on the same link changes no hash, but should lead to the row again.
    document.addEventListener("click", (event) => {
      if (event.target.closest?.("a")?.href === location.href) this.reveal();
    });
    addEventListener("lb-revisit", () => this.reveal());
    // Charts above the table push it down as they appear.
    chartsDrawn().then(() => this.reveal());
  }

  /** Show the row, or the named selection of rows, that the address points at. */
  reveal() {
    const { anchor, selections = {} } = this.set.options;
    const target = location.hash.slice(1);
    const row = this.set.byKey.get("index").values.findIndex((index) => target === `${anchor}-${index}`);
    const selection = Object.hasOwn(selections, target) ? selections[target] : null;
    if (!this.isConnected || (row < 0 && !selection)) return;
    this.querySelector(".lb-target")?.classList.remove("lb-target");
    if (selection || !this.passes(row)) this.select(selection);
    if (selection) return this.scrollIntoView({ block: "start" });
    const position = this.grid.rows({ search: "applied", order: "applied" }).indexes().indexOf(row);
    if (this.set.size > 25) this.grid.page(Math.floor(position / this.grid.page.len())).draw("page");
    const line = this.grid.row(row).node();
    line.classList.add("lb-target");
    line.scrollIntoView({ block: "center" });
  }

  select(selection) {
    this.selection = selection && new Set(selection.indices);
    this.box.value = "";
    this.banner.hidden = !selection;
    if (selection) this.banner.replaceChildren(`Only ${selection.label}. `, button("Show all", () => this.select(null)));
    this.refilter();
  }
}
