// Numbers as a person would write them. A browser test holds this to `layerbook/model/units.py`.

const LADDERS = {
  us: [1, ["µs", "ms", "s"]],
  bytes: [1, ["B", "kB", "MB", "GB", "TB"]],
  flops: [1, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"]],
  gflops: [1e-3, ["MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s"]],
  gb_per_s: [1e-3, ["MB/s", "GB/s", "TB/s"]],
};
const DECIMALS = range(7).map((digits) => new Intl.NumberFormat("en-US", { maximumFractionDigits: digits }));

function rounded(value, decimals) {
  const scale = 10 ** decimals;
  const text = DECIMALS[decimals].format(Math.floor(Math.abs(value) * scale + 0.5) / scale);
  return value < 0 && text !== "0" ? `−${text}` : text;
}

function significant(value) {
  return value === 0 ? "0" : rounded(value, Math.min(6, Math.max(0, 2 - Math.floor(Math.log10(Math.abs(value))))));
}

function human(value, unit) {
  if (value === null || value === undefined) return "–";
  if (unit === "flag") return value ? "yes" : "no";
  if (unit === "text" || unit === "id" || typeof value !== "number") return String(value);
  if (unit === "change_us") return (value > 0 ? "+" : "") + human(value, "us");
  if (unit === "change_pct") return `${value >= 0.05 ? "+" : ""}${rounded(value, 1)}%`;
  if (unit in LADDERS) {
    const [size, names] = LADDERS[unit];
    let [scaled, rung] = [value / size, 0];
    while (Math.abs(scaled) >= 999.5 && rung < names.length - 1) [scaled, rung] = [scaled / 1000, rung + 1];
    return `${significant(scaled)} ${names[rung]}`;
  }
  if (unit === "pct") return value > 0 && value < 0.05 ? "<0.1%" : `${rounded(value, 1)}%`;
  if (unit === "ratio") return `${rounded(value, 2)}x`;
  return significant(value) + (unit === "intensity" ? " FLOP/B" : "");
}

/** Long names differ at both ends, so the middle goes. */
function shorten(text, most) {
  const head = Math.floor(most * 0.4);
  return text.length <= most ? text : `${text.slice(0, head)}…${text.slice(head + 1 - most)}`;
}
