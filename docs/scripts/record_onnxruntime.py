"""Usage: python record_onnxruntime.py MODEL.onnx BATCH optimised|unoptimised OUT.json.gz"""

import gzip
import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort

model, batch, graph, out = sys.argv[1:]
options = ort.SessionOptions()
options.enable_profiling = True
options.intra_op_num_threads = 1
if graph == "unoptimised":
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
session = ort.InferenceSession(model, options)

tokens = np.ones((int(batch), 32), dtype=np.int64)
for _ in range(11):  # each run is a step; the first is warm-up
    session.run(None, {entry.name: tokens for entry in session.get_inputs()})

profile = Path(session.end_profiling())
Path(out).write_bytes(gzip.compress(profile.read_bytes()))
profile.unlink()
