// Labels cut to the room that a chart has, without making two of them alike or changing a number.
// biome-ignore-all lint/correctness/noUnusedVariables: the other scripts call these; all are joined in one scope.

const LONGEST_LEAD = 8;

/** `batch 32` must not become `…2`, nor `batch 3…`. */
function shortenBetweenNumbers(label, most) {
  if (label.length <= most) return label;
  const isInNumber = (place) => /\d\d/.test(label.slice(place - 1, place + 1));
  let head = Math.floor(most * 0.4);
  let tail = label.length + head + 1 - most;
  while (head > 0 && isInNumber(head)) head -= 1;
  while (tail < label.length && isInNumber(tail)) tail += 1;
  return `${label.slice(0, head)}…${label.slice(tail)}`;
}

/** Where some labels first differ, less the word before: that says what differs, as in `batch 32`. */
function startOfDifference(labels) {
  let place = 0;
  while (labels.every((label) => label[place] === labels[0][place]) && place < labels[0].length) place += 1;
  const earliest = Math.max(0, place - LONGEST_LEAD);
  return earliest + labels[0].slice(earliest, place).search(/(?:[a-z]+ )?[a-z\d.]*$/i);
}

/** A little of the label's start, and then as much as fits from `start` on. */
function keepingFrom(label, start, most) {
  const kept = Math.floor(most / 4);
  const head = start > kept ? `${label.slice(0, kept)}…` : label.slice(0, start);
  let end = start + most - head.length - 1;
  while (/\d\d/.test(label.slice(end - 1, end + 1))) end += 1;
  return head + label.slice(start, end) + (end < label.length ? "…" : "");
}

function shortenApart(labels, most) {
  const long = [...new Set(labels)].filter((label) => label.length > most);
  const short = new Map(long.map((label) => [label, shortenBetweenNumbers(label, most)]));
  // First those that begin alike, as one model's runs do, and then any that have still come out the same.
  for (const likeness of [(label) => label.slice(0, most / 2), (label) => short.get(label)]) {
    const groups = new Map();
    for (const label of long) groups.set(likeness(label), [...(groups.get(likeness(label)) ?? []), label]);
    for (const group of [...groups.values()].filter(({ length }) => length > 1)) {
      const start = startOfDifference(group);
      for (const label of group) short.set(label, keepingFrom(label, start, most));
    }
  }
  return labels.map((label) => short.get(label) ?? label);
}
