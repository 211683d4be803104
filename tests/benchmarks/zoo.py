"""A site of thousands of tables, against the previous release, and MkDocs and Material on as many one-line pages."""

import shutil
import subprocess
from functools import partial

from measuring import in_turns, measure, row


def size_mb(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def measure_zoo(archive, ours, previous, work):
    for name in ("zoo", "tenth", "plain", "site"):
        shutil.rmtree(work / name, ignore_errors=True)
    subprocess.run(["tar", "-xf", archive, "-C", work], check=True)
    tables = sorted((work / "zoo").rglob("*.csv"))
    for table in tables[::10]:
        copy = work / "tenth" / table.relative_to(work / "zoo")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(table, copy)
    (work / "plain/docs").mkdir(parents=True)
    for number in range(len(tables)):
        (work / f"plain/docs/{number or 'index'}.md").write_text(f"# Page {number}\n")
    (work / "plain/mkdocs.yml").write_text("site_name: Plain\ntheme: material\nnav: [index.md]\n")
    added, sizes = tables[0].with_name("added.csv"), {}

    def build(commands, name, *, fresh):
        (work / name / ".meta.yml").write_text("path_pattern: batchsize_{batch_size}/{device}/{model}\n")
        for folder in ("cache", "site") if fresh else ():
            shutil.rmtree(work / folder, ignore_errors=True)
        added.unlink(missing_ok=True) if fresh else shutil.copy(tables[0], added)
        cost = measure([commands / "layerbook", "build", name, "-o", "site", "--strict"], work)
        sizes.setdefault((commands, name), size_mb(work / "site"))
        return cost

    jobs = [partial(measure, [ours / "mkdocs", "build", "-q", "-f", work / "plain/mkdocs.yml"], work)]
    jobs += [partial(build, ours, "tenth", fresh=True)]
    jobs += [partial(build, commands, "zoo", fresh=fresh) for commands in (ours, previous) for fresh in (True, False)]
    plain, tenth, first, again, first_before, again_before = in_turns(jobs, 7)
    print(f"The zoo. {len(tables):,} one-line pages: {plain}; first build: {first}; with one more trace: {again}")
    row(f"first build over the previous release's {first_before}", first.over(first_before), 0.7)
    row(f"rebuild over the previous release's {again_before}", again.over(again_before), 0.6)
    row("first build over those pages", first.over(plain), 3)
    row("rebuild over those pages", again.over(plain), 1.3)
    row("the site's MB", sizes[ours, "zoo"], 200)
    row("time of ten times the runs", first.over(tenth), 11)
