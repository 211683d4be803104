"""Usage: python record_job.py slow|even FOLDER. Two ranks train over gloo; with `slow`, rank 1 has a slow loader."""

import gzip
import json
import os
import sys
import tempfile
import time

import torch
from torch import distributed, nn
from torch.profiler import profile, schedule


class Samples(torch.utils.data.Dataset):
    def __init__(self, delay):
        self.delay = delay

    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        time.sleep(self.delay)  # as if it read from a distant disk
        return torch.randn(3, 64, 64), index % 10


def train(rank, slow, folder, meeting_place):
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", init_method=f"file://{meeting_place}", rank=rank, world_size=2)
    blocks = [nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), nn.ReLU()) for a, b in ((3, 32), (32, 64), (64, 128))]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*blocks, nn.Flatten(), nn.Linear(128 * 8 * 8, 10)))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    batches = iter(torch.utils.data.DataLoader(Samples(0.001 if slow and rank == 1 else 0), batch_size=32))

    # Every rank records the same steps, into a file of its own.
    with profile(schedule=schedule(wait=2, warmup=2, active=8, repeat=1), record_shapes=True) as profiler:
        for _ in range(12):
            images, labels = next(batches)
            nn.functional.cross_entropy(model(images), labels).backward()
            optimiser.step()
            optimiser.zero_grad()
            profiler.step()

    with tempfile.NamedTemporaryFile(suffix=".json") as raw:
        profiler.export_chrome_trace(raw.name)
        with open(raw.name) as file:
            trace = json.load(file)
    # Optional, for a public repository: leave out the host's name.
    with gzip.open(os.path.join(folder, f"rank{rank}.json.gz"), "wt") as file:
        json.dump({key: trace[key] for key in ("schemaVersion", "distributedInfo", "traceEvents")}, file)
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.makedirs(sys.argv[2], exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(train, (sys.argv[1] == "slow", sys.argv[2], f"{scratch}/meeting"), nprocs=2)
