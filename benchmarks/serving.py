"""Queries a second against a server with a fixed delay for each batch.

python -m benchmarks.serving [--share-cores] [CASE...]

Each is set against the smaller of the server's capacity and the simulator's rate alone, which is
measured in the same run. The server gets a core to itself, as it would have on its own machine.
A shared machine's speed drifts, so where the simulator is the limit, its rate is the mean of those
just before and just after the case.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import libero_rig
from benchmarks import stand_in

TARGET = 0.9
SUITE = "libero_spatial"
# Six tasks give one episode for each of the 48 that a batch of 16 has in flight.
STARTS, TASKS = 8, 6
EPISODE_S = 6.4


class Case(NamedTuple):
    title: str
    policy: str
    delay_s: float
    batch_size: int
    arguments: dict


LAUNCHER, VLA_EVAL = "The launcher, batches of 16", "vla-eval with `chunk_size`, batches of 16"
STEPS, CHUNK = {"steps": stand_in.CHUNK_STEPS}, {"chunk_size": stand_in.CHUNK_STEPS}
CASES = {
    "launcher-fast": Case(LAUNCHER, "launcher", 0.02, 16, {}),
    "vla-eval-fast": Case(VLA_EVAL, "vla-eval", 0.02, 16, CHUNK),
    "launcher-slow": Case(LAUNCHER, "launcher", 0.5, 16, {}),
    "vla-eval-slow": Case(VLA_EVAL, "vla-eval", 0.5, 16, CHUNK),
    "openpi": Case("openpi's protocol, no batches", "pi05", 0.05, 1, STEPS),
}


@contextlib.contextmanager
def server(protocol, delay_s, batch_size, log, cores=None):
    command = [sys.executable, "-m", stand_in.__name__, protocol, delay_s, batch_size, log]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), text=True, **pipes) as process:
        try:
            if cores:
                os.sched_setaffinity(process.pid, cores)
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def rates_of(policy, log, tasks=TASKS, **options):
    """Return the rate from the first batch to the last, and that while episodes were running.

    The first leaves out only starting the workers. The second also leaves out the few questions
    that identify the policy, before and after a run of any length.
    """
    chosen = {"suite": SUITE, "task": range(tasks), "axis": "nominal", "starts": STARTS}
    rows = libero_rig.evaluate(policy, name="n", max_seconds=EPISODE_S, **chosen, **options).rows
    times = np.fromfile(log)
    log.unlink()
    began, ended = min(r.finished_at - r.wall_s for r in rows), max(r.finished_at for r in rows)
    spans = times, times[(began < times) & (times < ended)]
    return np.array([np.count_nonzero(span < span.max()) / np.ptp(span) for span in spans])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--share-cores", action="store_true")
    options, missed = parser.parse_args(), False
    cores = os.sched_getaffinity(0)
    servers_cores = cores if options.share_cores else {max(cores)}
    os.sched_setaffinity(0, cores - servers_cores or cores)
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "queries")
        simulate = partial(rates_of, stand_in.in_worker, log, arguments={"log": str(log)})
        alone = simulate()
        print(f"The simulator alone: {alone[1]:.1f} queries a second, of 8 steps and 2 frames.\n")
        print("| Server | Capacity, queries a second | The limit ", end="")
        print("| Share while episodes run | With the identity questions |\n|---|---|---|---|---|")
        for name in options.cases:
            case = CASES[name]
            capacity, tasks = case.batch_size / case.delay_s, TASKS if case.batch_size > 1 else 1
            with server(*case[1:4], log, servers_cores) as url:
                rates = rates_of(case.policy, log, tasks, server=url, arguments=case.arguments)
            limit, before = "Server" if capacity < alone[1] else "Simulator", alone
            alone = simulate() if limit == "Simulator" else alone
            shares = rates / np.minimum(capacity, (before + alone) / 2)
            cells = f"{capacity:.0f} | {limit} | {shares[1]:.1%} | {shares[0]:.1%}"
            print(f"| {case.title} | {cells} |", flush=True)
            missed |= shares.min() <= TARGET
    sys.exit(f"A share is not over {TARGET:.0%}." if missed else 0)


if __name__ == "__main__":
    main()
