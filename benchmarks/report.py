"""Time and memory of `libero-rig report` with every output: `python -m benchmarks.report`."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

REPEATS = 3


def make_sources(folder: Path) -> dict[str, list[Path]]:
    from benchmarks import synthetic
    from libero_rig.manifest import Selection

    episodes = synthetic.rows(synthetic.study())
    each = [list(rows) for _, rows in itertools.groupby(episodes, lambda row: row[0])]
    runs = [
        synthetic.write_run(rows, folder / rows[0][0], Selection(sorted({row[1] for row in rows})))
        for rows in each
    ]
    return {
        "One policy, table": [synthetic.write_table(each[0], folder / "one.csv")],
        "One policy, run folder": runs[:1],
        "Nine policies, table": [synthetic.write_table(episodes, folder / "nine.csv")],
        "Nine policies, run folders": runs,
    }


def measure(sources: list[Path], out: Path) -> tuple[float, float]:
    """Seconds from the start of the process to its end, and its peak memory in MB."""
    outputs = [f"--{kind}={out / kind}" for kind in ("html", "json", "tables", "figures")]
    started = time.perf_counter()
    command = [sys.executable, "-m", "libero_rig", "report", *sources, *outputs]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            cases = pool.submit(make_sources, Path(scratch)).result()
        for name, sources in cases.items():
            timings = sorted(measure(sources, Path(scratch, "out")) for _ in range(REPEATS))
            seconds, megabytes = timings[REPEATS // 2]
            print(f"| {name} | {seconds:.1f} s | {megabytes:.0f} MB |")


if __name__ == "__main__":
    main()
