"""The error rates of `compare --check`, over all pairs of repeated runs and over simulated ones.

Usage: python tests/benchmarks/gate.py FOLDER

The folder holds same_* (nothing changed) and slower_BLOCK (that block does more work).
"""

import sys
from collections import Counter
from itertools import permutations, product
from pathlib import Path

import numpy as np

import layerbook
from layerbook.analysis.compare import compare
from layerbook.model.layers import make_layers
from layerbook.model.run import Run

TRIALS = 400


def is_caught(result, block):
    slower = [layer.name for layer in result.having("slower")]
    return result.verdict == "regressed" and bool(slower) and all(f"/{block}/" in name for name in slower)


def recorded(folder):
    same = [layerbook.load(path) for path in sorted(folder.glob("same_*"))]
    slower = {path.name.split(".")[0].removeprefix("slower_"): layerbook.load(path) for path in folder.glob("slower_*")}
    quiet = [compare(*pair) for pair in permutations(same, 2)]
    loud = [(compare(base, slower[block]), block) for base, block in product(same, slower)]
    print(f"Recorded, {len(quiet)} unchanged pairs: {dict(Counter(one.verdict for one in quiet))}")
    print(f"  caught {sum(is_caught(*case) for case in loud)} of {len(loud)} slowdowns")
    alarms, catches = sum(one.total_ratio > 1.05 for one in quiet), sum(one.total_ratio > 1.05 for one, _ in loud)
    print(f"  failing above +5% of the total instead: {alarms} false alarms, {catches} caught")


def simulated_run(random, noise, steps, factor=1):
    """24 blocks of a matmul, a normalisation and an activation, on a machine of random speed."""
    kinds = ["MatMul", "LayerNormalization", "Gelu"] * 24
    times = np.tile([1000.0, 150, 100], 24) * random.uniform(0.7, 1.5)
    times[9] *= factor
    samples = times[:, None] * random.lognormal(0, noise, (len(times), steps))
    names = [f"/block{place // 3}/{kind}" for place, kind in enumerate(kinds)]
    layers = make_layers({"name": names, "type": kinds, "duration_us": np.median(samples, axis=1)})
    return Run("table", "Simulated", "step", layers, samples={"duration_us": samples})


def simulated():
    random = np.random.default_rng(0)
    print(f"Simulated, {TRIALS} trials each; the slowdown doubles one layer, which adds 3% to the total")
    for steps, noise in product((1, 3, 10), (0.05, 0.1, 0.25)):
        runs = [[simulated_run(random, noise, steps, factor) for factor in (1, 1, 2)] for _ in range(TRIALS)]
        alarms = sum(compare(base, same).verdict == "regressed" for base, same, _ in runs)
        caught = sum(is_caught(compare(base, slower), "block3") for base, _, slower in runs)
        print(
            f"  {steps:2} steps, {noise:4.0%} noise: false alarms {alarms / TRIALS:6.1%}, caught {caught / TRIALS:6.1%}"
        )


if __name__ == "__main__":
    recorded(Path(sys.argv[1]))
    simulated()
