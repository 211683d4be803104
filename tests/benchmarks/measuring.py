"""Runs commands as whole processes, in environments of their own. Linux only."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    mb: float  # the most that the largest process held
    rounds: tuple = ()  # the seconds of each, where this is a median

    def over(self, other):
        """The median ratio of two jobs' times in the same round. A busy spell changes that far less than the times."""
        return median(own / theirs for own, theirs in zip(self.rounds, other.rounds, strict=True))

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.mb:,.0f} MB"


class FailedError(Exception):
    pass


def measure(command, work, *, cpu_time=False):
    """The seconds are those that passed, or else those that all its processes spent on a core."""
    environment = os.environ | {"LAYERBOOK_CACHE_DIR": str(work / "cache"), "NO_MKDOCS_2_WARNING": "1"}
    with (work / "last.log").open("wb") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment, cwd=work)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise FailedError(
            f"{command[0]} failed: {(work / 'last.log').read_text(errors='replace').strip().splitlines()[-1:]}"
        )
    seconds = usage.ru_utime + usage.ru_stime if cpu_time else time.perf_counter() - start
    return Cost(seconds, usage.ru_maxrss / 1000)


def in_turns(jobs, rounds):
    """The median cost of each job. They take turns, so that a busy spell strikes all alike."""
    by_round = [[job() for job in jobs] for _ in range(rounds)]
    medians = []
    for costs in zip(*by_round, strict=True):
        seconds = tuple(cost.seconds for cost in costs)
        medians.append(Cost(median(seconds), median(cost.mb for cost in costs), seconds))
    return medians


def installed(folder, *installs):
    """Each install is the arguments of one `pip install`. Gives the folder of the commands."""
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    for arguments in installs:
        subprocess.run([folder / "bin/pip", "install", "--quiet", *arguments], check=True, capture_output=True)
    os.sync()  # or writing all that to the disk would take a core from the first measurement
    return folder / "bin"


def apart(function, *arguments):
    """In another process, because a child starts with its parent's peak memory."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def row(what, figure, most=None):
    """One line of the result, held against its bound where it has one."""
    verdict = "" if most is None else f" (at most {most:g}: {'met' if figure <= most else 'MISSED'})"
    print(f"  {what}: {figure:,.2f}{verdict}", flush=True)
