"""Usage: python amend_corpus.py CORPUS OUT. Links a corpus into OUT, and amends the figures that we dispute."""

import json
import sys
from pathlib import Path

AMENDMENTS = {
    # Its QLinearConv lists no weights, and nothing else in the profile gives the 3x3 window that the figure assumes.
    ("work", "odd/ort_qdq.json"): {"totals.flops": None, "words": {"matches": "not known for QLinearConv"}},
}

corpus, out = (Path(argument).resolve() for argument in sys.argv[1:])
expected = json.loads((corpus / "expected.json").read_text(encoding="utf-8"))
for (group, file), figures in AMENDMENTS.items():
    expected[group][file] = figures
out.mkdir()
(out.parent / "samples").symlink_to(corpus.parent / "samples")  # some figures are of ../samples/FILE
(out / "expected.json").write_text(json.dumps(expected), encoding="utf-8")
for entry in corpus.iterdir():
    if entry.name != "expected.json":
        (out / entry.name).symlink_to(entry)
