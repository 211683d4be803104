"""The error rates of `compare --check`, over all pairs of recorded runs and over random fives of them.

Usage: python tests/benchmarks/gate.py FOLDER...

A folder holds same_* (nothing changed) and slower_BLOCK (that block does more work); or else a folder of repeats for
each variant. There same_a is the base, and variants whose names begin with same, renamed or faster are harmless.
"""

import random
import sys
from itertools import permutations, product
from pathlib import Path

import layerbook
from layerbook.analysis.compare import compare

FIVES = 50  # trials for each variant
EQUAL = ("same", "renamed")
HARMLESS = (*EQUAL, "faster")


def report(what, harmless, harmful):
    """`harmful` says for each trial whether it was caught."""
    alarms = [result.verdict == "regressed" for result in harmless]
    harmful = list(harmful)
    print(f"  {what}: false alarms {sum(alarms)} of {len(alarms)}, caught {sum(harmful)} of {len(harmful)}")


def is_caught(result, block):
    slower = [layer.name for layer in result.having("slower")]
    return result.verdict == "regressed" and bool(slower) and all(f"/{block}/" in name for name in slower)


def of_blocks(folder):
    same = [layerbook.load(path) for path in sorted(folder.glob("same_*"))]
    slower = {path.name.split(".")[0].removeprefix("slower_"): layerbook.load(path) for path in folder.glob("slower_*")}
    quiet = [compare(*pair) for pair in permutations(same, 2)]
    loud = [(compare(base, slower[block]), block) for base, block in product(same, slower)]
    report("1 against 1", quiet, (is_caught(*case) for case in loud))
    alarms, catches = sum(one.total_ratio > 1.05 for one in quiet), sum(one.total_ratio > 1.05 for one, _ in loud)
    print(f"  failing above +5% of the total instead: {alarms} false alarms, {catches} caught")
    tens = (random.sample(same, 10) for _ in range(4 * FIVES))
    report("5 against 5", (compare(ten[:5], ten[5:]) for ten in tens), [])


def of_variants(folder):
    runs = {one.name: list(map(layerbook.load, sorted(one.glob("*.gz")))) for one in sorted(folder.iterdir())}
    base = runs.pop("same_a")
    ways = {
        "1 against 1": lambda new: product(base, new),
        "5 against 5": lambda new: ((random.sample(base, 5), random.sample(new, 5)) for _ in range(FIVES)),
    }
    for what, pairs in ways.items():
        results = [(name.startswith(HARMLESS), compare(*pair)) for name, new in runs.items() for pair in pairs(new)]
        # One odd recording raises an alarm on one side only, so equal programs are compared both ways.
        equal = (pair for name, new in runs.items() if name.startswith(EQUAL) for pair in pairs(new))
        results += [(True, compare(new, old)) for old, new in equal]
        caught = (result.verdict == "regressed" for is_harmless, result in results if not is_harmless)
        report(what, (result for is_harmless, result in results if is_harmless), caught)


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        print(folder.name)
        random.seed(0)
        of_variants(folder) if (folder / "same_a").is_dir() else of_blocks(folder)
