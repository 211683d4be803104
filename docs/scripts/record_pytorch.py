"""Usage: python record_pytorch.py distilbert|resnet18 OUT.json.gz"""

import gzip
import json
import sys
import tempfile

import torch
import transformers as hf
from torch.profiler import profile, schedule

torch.set_num_threads(1)
training = sys.argv[1] == "resnet18"
if training:
    config = hf.ResNetConfig(depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic", num_labels=1000)
    model = hf.ResNetForImageClassification(config)
    inputs = {"pixel_values": torch.randn(4, 3, 224, 224), "labels": torch.arange(4)}
else:
    model = hf.DistilBertModel(hf.DistilBertConfig()).eval()
    inputs = {"input_ids": torch.randint(30_000, (1, 128))}
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)

# The schedule marks steps. The options add shapes (for FLOPs), modules and memory.
steps = schedule(wait=1, warmup=2, active=5, repeat=1)
with profile(schedule=steps, record_shapes=True, with_stack=True, profile_memory=True) as profiler:
    for _ in range(8):
        with torch.set_grad_enabled(training):
            output = model(**inputs)
        if training:
            output.loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        profiler.step()

with tempfile.NamedTemporaryFile(suffix=".json") as raw:
    profiler.export_chrome_trace(raw.name)
    with open(raw.name) as file:
        trace = json.load(file)
# Optional, for a public repository: leave out the host's name, and the Python frames, which hold paths.
events = [e for e in trace["traceEvents"] if e.get("cat") != "python_function" or e["name"].startswith("nn.Module")]
with gzip.open(sys.argv[2], "wt") as file:
    json.dump({"schemaVersion": trace["schemaVersion"], "traceEvents": events}, file)
