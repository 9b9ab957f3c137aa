"""Every command and public function, as a user meets it: `python -m benchmarks.commands`.

Each runs twice, in a new process. The first time, the cache holds only what the rows above it have
left there, from empty; the second time it is warm. Give words to time only the rows that have one
of them, with your own cache.
"""

import itertools
import os
import shlex
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.timing import time_command, time_python

ONE_TASK = "--suite libero_object --task 7"
FEW = f"{ONE_TASK} --starts 1"
ALL_OUTPUTS = "--html r.html --json r.json --tables tables --figures figures"
MAKE = "import libero_rig; env = libero_rig.make('libero_object', 7)"
REPORT = "from libero_rig.report import Report"
# A label, and a command or a line of Python. {n} keeps the second time from resuming the first.
CASES = {
    "`--help`": "--help",
    "`run --help`": "run --help",
    "`import libero_rig`": "import libero_rig",
    "`make`, `reset` and two frames": f"{MAKE}; dict(env.reset()[0])",
    "`prepare`, 40 tasks": "prepare",
    "`check baseline`": "check baseline",
    "`launcher`": "launcher",
    "`manifest`": "manifest --out manifest.jsonl",
    "`run baseline`, 1 episode": f"run baseline --out one{{n}} {FEW} --axis nominal",
    "`run baseline`, 51 episodes": f"run baseline --out few{{n}} {FEW}",
    "`run`, with nothing left to do": f"run baseline --out few0 {FEW}",
    "`evaluate`, 1 episode": "import libero_rig; libero_rig.evaluate("
    "'baseline', suite='libero_object', task=7, axis='nominal', starts=1)",
    "`preflight`, 10 episodes": f"preflight baseline {ONE_TASK}",
    "`tolerance`, one axis of one task": "tolerance baseline --out limits{n} "
    f"{ONE_TASK} --axis action_frame",
    "`diagnose control-rate`, 16 episodes": f"diagnose control-rate baseline --out d{{n}} {FEW}",
    "`diagnose first-action`, 56 queries": f"diagnose first-action baseline --out d0 {ONE_TASK}",
    "`replay`, with its twin": f"replay few0 {ONE_TASK} --axis base_pose --level 5 --twin "
    "--out video.mp4",
    "`verify`, 51 episodes": "verify few0",
    "`collect`, 10 tries": f"collect --out demos{{n}} {ONE_TASK} --tries 10",
    "`train`, 20 steps": "train demos0 --out weights{n}.npz --steps 20",
    "`audit solvability`": "audit solvability",
    "`audit visibility --csv`": "audit visibility --csv visibility.csv",
    "`report`, 51 episodes": f"report few0 {ALL_OUTPUTS}",
    "`report`, 107,000 in a folder": f"report policy0 {ALL_OUTPUTS}",
    "`report`, 881,500 in nine folders": "report "
    + " ".join(f"policy{number}" for number in range(9))
    + f" {ALL_OUTPUTS}",
    "`report`, 881,500 in a table": f"report nine.csv {ALL_OUTPUTS}",
    "`Report.of`, 107,000": f"{REPORT}; Report.of('policy0').html()",
    "`gate`, 107,000 a side": "gate policy0 --against policy0",
    "`export`, 51 episodes": "export few0 --csv few.csv",
    "`export`, 107,000": "export policy0 --csv all.csv",
    "`merge`, 51 episodes": "merge few0 --out merged{n}",
    "`merge`, 107,000 with no actions": "merge policy0 --out whole{n}",
}


def write_large_inputs() -> None:
    from benchmarks import synthetic
    from libero_rig.manifest import Selection

    episodes = synthetic.rows(synthetic.study())
    synthetic.write_table(episodes, Path("nine.csv"))
    for number, (_, own) in enumerate(itertools.groupby(episodes, lambda row: row[0])):
        rows = list(own)
        asked = Selection(sorted({row[1] for row in rows}))
        synthetic.write_run(rows, Path(f"policy{number}"), asked)


def timed(line: str):
    if line.startswith(("import ", "from ")):
        return time_python("-c", line)
    return time_command(*shlex.split(line))


def main(words: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if not words:
            os.environ["LIBERO_RIG_CACHE"] = str(Path(scratch, "cache"))
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_large_inputs).result()
        print("| | First | Again | Silent for | Peak memory |\n|---|--:|--:|--:|--:|")
        for label, line in CASES.items():
            if not words or any(word in label for word in words):
                first, again = (timed(line.format(n=n)) for n in range(2))
                silent_s = max(first.silent_s, again.silent_s)
                times = f"{first.seconds:.2f} s | {again.seconds:.2f} s | {silent_s:.1f} s"
                print(f"| {label} | {times} | {again.peak_mb:,.0f} MB |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
