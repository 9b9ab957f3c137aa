"""Queries a second against a server with a fixed delay for each batch.

python -m benchmarks.serving [--share-cores] [CASE...]

Each is set against the smaller of the server's capacity and the simulator's rate alone, which is
measured in the same run. The server gets a core to itself, as it would have on its own machine.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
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
    policy: str
    delay_s: float
    batch_size: int
    arguments: dict


CASES = {
    "openpi": Case("pi05", 0.05, 1, {"steps": stand_in.CHUNK_STEPS}),
    "launcher-slow": Case("launcher", 0.5, 16, {}),
    "launcher-fast": Case("launcher", 0.02, 16, {}),
    "vla-eval-slow": Case("vla-eval", 0.5, 16, {"chunk_size": stand_in.CHUNK_STEPS}),
    "vla-eval-fast": Case("vla-eval", 0.02, 16, {"chunk_size": stand_in.CHUNK_STEPS}),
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


def rate_of(policy, log, tasks=TASKS, **options):
    """From the first batch to the last, which leaves out only starting the workers."""
    chosen = {"suite": SUITE, "task": range(tasks), "axis": "nominal", "starts": STARTS}
    libero_rig.evaluate(policy, name="n", max_seconds=EPISODE_S, **chosen, **options)
    times = np.fromfile(log)
    log.unlink()
    return np.count_nonzero(times < times.max()) / np.ptp(times)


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
        alone = rate_of(stand_in.in_worker, log, arguments={"log": str(log)})
        print(f"The simulator alone: {alone:.1f} queries a second, of 8 steps and 2 frames each.")
        for name in options.cases:
            case = CASES[name]
            capacity, tasks = case.batch_size / case.delay_s, TASKS if case.batch_size > 1 else 1
            with server(*case[:3], log, servers_cores) as url:
                rate = rate_of(case.policy, log, tasks, server=url, arguments=case.arguments)
            share = rate / min(capacity, alone)
            print(f"{name}: capacity {capacity:.0f}, reached {rate:.1f}, {share:.0%}", flush=True)
            missed |= share < TARGET
    sys.exit(f"Under {TARGET:.0%}." if missed else 0)


if __name__ == "__main__":
    main()
