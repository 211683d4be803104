// What a search matches, in "Find a layer" and in each table's own box.
// biome-ignore-all lint/correctness/noUnusedVariables: the other scripts call these; all are joined in one scope.

/** Frameworks write shapes as [1,3,8], (1, 3, 8), [1 3 8] or 1x3x8. All of them find each other. */
function searchText(text) {
  return text.toLowerCase().replace(/(?<=\d)(?:, ?| |x|×)(?=\d)/g, "x");
}

/** A test for each word. Any part of a name matches, but sizes only match whole: 1x1 is not in 1x128. */
function wordTests(query) {
  const words = searchText(query).split(/\s+/).filter(Boolean);
  return words.map((word) => {
    const sizes = /^[[(]*(\d+(?:x\d+)*),?[\])]*,?$/.exec(word)?.[1];
    const whole = sizes && new RegExp(`(?<!\\d)${sizes}(?!\\d)`);
    return { word, passes: (text) => (whole ? whole.test(text) : text.includes(word)) };
  });
}
