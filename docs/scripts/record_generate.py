"""Usage: python record_generate.py cache|no-cache OUT.json.gz"""

import gzip
import json
import sys
import tempfile

import torch
import transformers as hf
from torch.profiler import profile

torch.set_num_threads(1)
model = hf.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
prompt = torch.randint(50_000, (1, 64))
options = {
    "attention_mask": torch.ones_like(prompt),
    "min_new_tokens": 8,
    "max_new_tokens": 8,
    "pad_token_id": model.config.eos_token_id,
    "use_cache": sys.argv[1] == "cache",
}
model.generate(prompt, **options)  # so that the recorded prefill sets nothing up

# No schedule is needed: the shapes show where each step begins, and how many tokens it has.
with profile(record_shapes=True, with_stack=True) as profiler:
    model.generate(prompt, **options)

with tempfile.NamedTemporaryFile(suffix=".json") as raw:
    profiler.export_chrome_trace(raw.name)
    with open(raw.name) as file:
        trace = json.load(file)
# Optional, for a public repository: leave out the host's name, and the Python frames, which hold paths.
events = [e for e in trace["traceEvents"] if e.get("cat") != "python_function" or e["name"].startswith("nn.Module")]
with gzip.open(sys.argv[2], "wt") as file:
    json.dump({"schemaVersion": trace["schemaVersion"], "traceEvents": events}, file)
