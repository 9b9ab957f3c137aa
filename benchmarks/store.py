"""The run folder at full size, and at ten times that: `python -m benchmarks.store [full|many]`.

Forty real episodes of random actions are run to their limits. The rest of the manifest is filled
with their checkpoints and with random actions of each episode's own full length. `full` writes
about 3 GB to the temporary folder.
"""

import functools
import itertools
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.timing import time_command

MARKER = "BENCHMARK_FIRST_QUERY"
POLICY = f"{Path(__file__).absolute()}:random_actions"
SHORT_S = 0.05


def random_actions(observation):
    if MARKER in os.environ and not Path(os.environ[MARKER]).exists():
        Path(os.environ[MARKER]).write_text(str(time.time()))
    return np.random.default_rng().uniform(-1, 1, (8, 7))


def fill(path: Path, variants: list[str]) -> None:
    """Store every episode under each variant, but for the manifest's last."""
    from libero_rig.run.folder import RunFolder
    from libero_rig.run.records import Record
    from libero_rig.run.writer import writing

    folder = RunFolder(path)
    manifest, budget_s = folder.manifest, folder.provenance.budget_s
    real = {row.key[:2]: row for row in folder.rows() if row.level == row.start == 0}

    @functools.cache
    def record(suite, task, axis, level):
        row = real[suite, task]
        spec = manifest.spec(row.key._replace(axis=axis, level=level))
        hz = spec.faults[0].hz if axis == "control_rate" else 20
        steps = max(1, round(budget_s[suite] * hz))
        actions = np.random.default_rng().uniform(-1, 1, (steps, 7))
        trace = folder.trace(row)._replace(setup=spec.to_json(), actions=actions)
        return row._replace(axis=axis, level=level, outcome="failure", steps=steps), trace.pack()

    keys = manifest.keys()
    templates = [(key, *record(*key[:4])) for key in keys]
    with writing(path, folder.provenance, "0/1") as database:
        for variant in variants:
            rest = iter(templates if variant else templates[:-1])
            while batch := list(itertools.islice(rest, 2000)):
                database.add(
                    Record(row._replace(variant=variant, start=key.start), trace)
                    for key, row, trace in batch
                )


def measure(label: str, path: Path, variants: list[str], options: list) -> None:
    # In another process, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(fill, path, variants).result()
    size_gb = sum(file.stat().st_size for file in path.iterdir()) / 1e9
    marker = path.with_name(f"first-query-{len(variants)}")
    os.environ[MARKER], launched = str(marker), time.time()
    resume_mb = time_command("run", POLICY, "--out", path, *options).peak_mb
    export_s, _, export_mb = time_command("export", path, "--out", path.with_name("table.csv"))
    with path.with_name("table.csv").open() as table:
        count = sum(1 for _ in table) - 1
    resume_s = float(marker.read_text()) - launched
    print(
        f"{count:,} {label}: {size_gb:.2f} GB; resumed in {resume_s:.1f} s"
        f" ({resume_mb:.0f} MB); exported in {export_s:.1f} s ({export_mb:.0f} MB)",
        flush=True,
    )


def main(case: str) -> None:
    options = [] if case == "full" else ["--max-seconds", SHORT_S]
    sizes = [[""]] if case == "full" else [[""], ["", *map(str, range(9))]]
    for variants in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "run")
            os.environ.pop(MARKER, None)
            time_command("run", POLICY, "--out", path, "--axis", "nominal", "--starts", 1, *options)
            label = "episodes to their limits" if case == "full" else "episodes of one step"
            measure(label, path, variants, options)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("full", "many"):
        main(name)
