import os
import subprocess
import sys

import pytest

# In a process of its own: only one without threads forks.
ASIDE = """
import os, sys
from layerbook.model.forks import aside

parent = os.getpid()

def work():
    if os.getpid() != parent:
        exec(sys.argv[1])
    return ["parent" if os.getpid() == parent else "fork", bytes(3_000_000)]

with aside(work, is_long=sys.argv[2] == "long") as result:
    who, load = result()
print(who, len(load))
try:
    os.wait()
except ChildProcessError:
    print("none is left")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="work is forked only on Linux")
@pytest.mark.parametrize(
    ("in_fork", "length", "jobs", "who"),
    [
        ("pass", "long", 2, "fork"),
        ("pass", "short", 2, "parent"),
        ("pass", "long", 1, "parent"),
        ("1 / 0", "long", 2, "parent"),
        ("os.kill(os.getpid(), 9)", "long", 2, "parent"),
    ],
)
def test_work_aside_is_done_once_whatever_becomes_of_its_fork(in_fork, length, jobs, who):
    environment = os.environ | {"LAYERBOOK_JOBS": str(jobs)}
    done = subprocess.run(
        [sys.executable, "-c", ASIDE, in_fork, length], env=environment, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (f"{who} 3000000\nnone is left\n", "")
