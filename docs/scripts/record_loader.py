"""Usage: python record_loader.py WORKERS OUT.json.gz

Trains a small network on samples that each take 4 ms to fetch, as from a network drive.
"""

import gzip
import json
import os
import sys
import tempfile
import time

import torch
from torch import nn
from torch.profiler import profile, schedule


class SlowImages(torch.utils.data.Dataset):
    images = torch.randn(64, 3, 64, 64)

    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        time.sleep(0.004)
        return self.images[index % 64], index % 10


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())


def main(workers, out):
    torch.set_num_threads(1)
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10))
    model = nn.Sequential(block(3, 32), block(32, 64), block(64, 128), block(128, 256), *head)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    # Forked workers would share the model's memory, and slow each write to it.
    context = "spawn" if workers else None
    batches = iter(torch.utils.data.DataLoader(SlowImages(), 32, num_workers=workers, multiprocessing_context=context))

    steps = schedule(wait=5, warmup=3, active=8, repeat=1)
    with profile(schedule=steps, record_shapes=True, with_stack=True, profile_memory=True) as profiler:
        for _ in range(16):
            images, labels = next(batches)
            nn.functional.cross_entropy(model(images), labels).backward()
            optimiser.step()
            optimiser.zero_grad()
            profiler.step()

    with tempfile.NamedTemporaryFile(suffix=".json") as raw:
        profiler.export_chrome_trace(raw.name)
        with open(raw.name) as file:
            trace = json.load(file)
    # For a public repository: leave out the host's name, and of Python's frames all but modules and this file's own.
    script = os.path.basename(__file__)
    events = []
    for event in trace["traceEvents"]:
        if event.get("cat") != "python_function" or event["name"].startswith("nn.Module"):
            events.append(event)
        elif script in event["name"]:
            events.append(event | {"name": event["name"][event["name"].index(script) :]})
    with gzip.open(out, "wt") as file:
        json.dump({"schemaVersion": trace["schemaVersion"], "traceEvents": events}, file)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
