"""What `ncu` prints by default, in the shape of its CSV's details page."""

from __future__ import annotations

import re

from layerbook.readers.text.grid import SPACES, Grid, Row
from layerbook.readers.text.numbers import split_quantity

# After the kernel's name come its grid and block, or in older versions the date. A summary counts invocations.
_LAUNCH = re.compile(
    r"(?P<name>.+?)(?:,? \([\d, ]+\)x\([\d, ]+\)|, \d{4}-\w{3}-\d\d [\d:]+|, Block Size \d+, Grid Size \d+)?"
    r", (?:Context \d+, Stream \d+|Device \d+, CC [\d.]+).*?(?:, [iI]nvocations (?P<count>\d{1,12}))?"
)
SIGN = re.compile(r", Context \d+, Stream \d+|, CC [\d.]+, [iI]nvocations \d")
_RANGE = re.compile(r"<\d+,(.*)>")
_HEADER = ["ID", "Kernel Name", "Invocations", "Push/Pop_Range", "Metric Name", "Metric Unit", "Metric Value"]
_LONGEST_LINE = 20_000


def grid_of(lines: list[str]) -> Grid:
    rows, kernel, count, ranges, launch_line, in_table = [], "", "", "", 0, False
    for number, line in enumerate((line.strip()[:_LONGEST_LINE] for line in lines), 1):
        if SIGN.search(line) and (launch := _LAUNCH.fullmatch(line)):
            kernel, count, ranges, launch_line, in_table = launch["name"], launch["count"] or "1", "", number, False
        elif line.startswith("---"):
            in_table = True
        elif not in_table and (found := _RANGE.fullmatch(line)):
            ranges += f'"domain:{found[1]}::::::"'  # as the CSV writes it, with six empty fields
        elif kernel and in_table and (metric := _metric(line)):
            rows.append(Row(number, [str(launch_line), kernel, count, ranges, *metric]))
    return Grid(_HEADER, rows, SPACES)


def _metric(line: str) -> list[str] | None:
    """A name, a unit if it has one, and a value. A summary has three values, of which the last is the mean."""
    cells = re.split(r"\s{2,}|\t", line)
    if len(cells) > 1 and " " in cells[-1]:  # a long value can stand a single space from its unit
        cells[-1:] = cells[-1].rsplit(" ", 1)
    if len(cells) < 2 or not split_quantity(cells[-1]):
        return None
    return [cells[0], "" if split_quantity(cells[1]) else cells[1], cells[-1]]
