"""Every command and public function, as a user meets it: `python -m benchmarks.commands`.

Each runs twice, in a new process. The first time, the cache holds only what the rows above it have
left there, from empty; the second time it is warm. The rows on large inputs use no cache, and run
once. Give words to time only the rows whose labels have one of them, with your own cache.
"""

import json
import os
import shlex
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.timing import time_command, time_python

ONE_TASK = "--suite libero_object --task 7"
FEW = f"{ONE_TASK} --starts 1"
ALL_OUTPUTS = "--html r.html --json r.json --tables tables --figures figures"
MAKE = "import libero_rig; env = libero_rig.make('libero_object', 7)"
ROOT = Path(__file__).absolute().parents[1]
BDDL, RIG = ROOT / "examples/bowl_on_plate.bddl", ROOT / "examples/rigs/bench.toml"
SCRIPT = shlex.join([sys.executable, str(ROOT / "tests/scoring/stock_script.py")])
READ = "import libero_rig; results = libero_rig.read_outcomes('policy0')"
# A label, and a command or a line of Python. {n} keeps the second time from resuming the first.
CASES = {
    "`--help`": "--help",
    "`run --help`": "run --help",
    "`faults`": "faults",
    "`import libero_rig`": "import libero_rig",
    "`make`, `reset` and two frames": f"{MAKE}; dict(env.reset()[0])",
    "`prepare`, 40 tasks": "prepare",
    "`make`, from a BDDL file": f"import libero_rig; libero_rig.make(bddl={str(BDDL)!r}).reset()",
    "`make_vec`, 8 environments for 20 steps": "import libero_rig; "
    "envs = libero_rig.make_vec('libero_object', num_envs=8, task=7, image_size=128); "
    "envs.reset(); [envs.step(envs.action_space.sample()) for _ in range(20)]",
    "`check baseline`": "check baseline",
    "`launcher`": "launcher",
    "`manifest`": "manifest --out manifest.jsonl",
    "`run baseline`, 1 episode": f"run baseline --out one{{n}} {FEW} --axis nominal",
    "`run baseline`, 51 episodes": f"run baseline --out few{{n}} {FEW}",
    "`run`, with nothing left to do": f"run baseline --out few0 {FEW}",
    "`run baseline --rig`, 4 episodes": f"run baseline --out rig{{n}} {FEW} "
    f"--rig {shlex.quote(str(RIG))}",
    "`exec`, 2 episodes": f"exec -- {SCRIPT}",
    "`exec --out`, 2 episodes": "exec --out script{n} --suite libero_spatial --task 0 "
    f"--axis nominal --starts 2 -- {SCRIPT}",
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
    "`collect --format lerobot`, 2 tries": f"collect --out lerobot{{n}} {ONE_TASK} --tries 2 "
    "--format lerobot",
    "`collect --replay`, 2 tries": "collect --out again{n} --replay demos0 --tries 2",
    "`train`, 20 steps": "train demos0 --out weights{n}.npz --steps 20",
    "`audit solvability`": "audit solvability",
    "`audit visibility --csv`": "audit visibility --csv visibility.csv",
    "`report`, 51 episodes": f"report few0 {ALL_OUTPUTS}",
    "`export`, 51 episodes": "export few0 --out few.csv",
    "`merge`, 51 episodes": "merge few0 --out merged{n}",
}
LARGE_CASES = {
    "`report`, 2,000 from lerobot": f"report eval_info.json {ALL_OUTPUTS}",
    "`report`, 107,000 in a folder": f"report policy0 {ALL_OUTPUTS}",
    "`report`, 881,500 in nine folders, with their causes": "report "
    + " ".join(f"policy{number}" for number in range(9))
    + f" {ALL_OUTPUTS}",
    "`report`, 881,500 in a table": f"report nine.csv {ALL_OUTPUTS}",
    "`Report.of` and `html`, 107,000": f"{READ}; libero_rig.Report.of(results).html()",
    "`read_outcomes` and 56 of `rate`, 107,000": f"{READ}; "
    "[results.rate(policy=r.policy, axis=r.axis, level=r.level) for r in results.rates()]",
    "`to_dataframe` and `to_metrics`, 107,000": f"{READ}; "
    "results.to_dataframe(); results.to_metrics()",
    "`analysis.analyze`, 107,000": f"{READ}; libero_rig.analysis.analyze(results)",
    "`RunFolder.rows`, 107,000": "import libero_rig; list(libero_rig.RunFolder('policy0').rows())",
    "`gate`, 107,000 a side": "gate policy0 --against policy0",
    "`export`, 107,000": "export policy0 --out all.csv",
    "`merge`, 107,000 with no actions": "merge policy0 --out whole",
}
# The folders that some rows read, and the rows that write them.
WRITTEN_BY = {"few0": "`run baseline`, 51 episodes", "demos0": "`collect`, 10 tries"}


def write_folder(number: int) -> None:
    from benchmarks import synthetic
    from libero_rig.manifest import Selection

    study = synthetic.study()
    own = replace(study, policies=study.policies[number:], states=study.states[number : number + 1])
    rows = synthetic.with_accounts(synthetic.rows(own))
    synthetic.write_run(rows, Path(f"policy{number}"), Selection(sorted({row[1] for row in rows})))


def write_files() -> None:
    from benchmarks import synthetic

    episodes, successes = synthetic.rows(synthetic.study()), defaultdict(list)
    synthetic.write_table(episodes, Path("nine.csv"))
    for policy, suite, task, _, level, _, won in episodes:
        if (policy, level) == (synthetic.POLICIES[0], 0):
            successes[suite, task].append(bool(won))
    tasks = [
        {"task_group": suite, "task_id": task, "metrics": {"successes": own}}
        for (suite, task), own in successes.items()
    ]
    Path("eval_info.json").write_text(json.dumps({"per_task": tasks}))


def write_inputs_of(lines: str) -> None:
    # In other processes, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(2) as pool:
        jobs = [pool.submit(write_folder, n) for n in range(9) if f"policy{n}" in lines]
        if "nine.csv" in lines or "eval_info.json" in lines:
            jobs.append(pool.submit(write_files))
    for job in jobs:
        job.result()


def timed(line: str):
    if line.startswith("import "):
        return time_python("-c", line)
    return time_command(*shlex.split(line))


def main(words: list[str]) -> None:
    cases = {
        label: line
        for label, line in (CASES | LARGE_CASES).items()
        if not words or any(word in label for word in words)
    }
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if not words:
            os.environ["LIBERO_RIG_CACHE"] = str(Path(scratch, "cache"))
        write_inputs_of(lines := " ".join(cases.values()))
        for folder, label in WRITTEN_BY.items():
            if folder in lines and label not in cases:
                timed(CASES[label].format(n=0))
        print("| | First | Again | Silent for | Peak memory |\n|---|--:|--:|--:|--:|")
        for label, line in cases.items():
            runs = [timed(line.format(n=n)) for n in range(1 if label in LARGE_CASES else 2)]
            first, again, *_ = *(f"{run.seconds:.2f} s" for run in runs), ""
            silent_s, peak_mb = max(run.silent_s for run in runs), runs[-1].peak_mb
            cells = label, first, again, f"{silent_s:.1f} s", f"{peak_mb:,.0f} MB"
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
