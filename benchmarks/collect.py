"""`collect` against the same job in stock LIBERO, on one core: `python -m benchmarks.collect`.

Both sides turn one start into one HDF5 demonstration with both cameras at every step. Ours also
runs the witness; stock is handed the finished actions, resets softly and renders through Mesa.
Times leave out what is done once for a task.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.timing import Clock, keep_to_one_core

keep_to_one_core()

import h5py
import numpy as np

from libero_rig.learning.collect import DemoRecipe
from libero_rig.learning.hdf5 import Hdf5Folder
from libero_rig.learning.layout import FRAME_KEYS
from libero_rig.suites import SUITES, Suite
from libero_rig.tasks.training_starts import prepare_starts
from tests.stock import stock_with_cameras


def collect_ours(task, number, size, path):
    demo = DemoRecipe(image_size=size).demonstrate(task, number)
    if demo:
        Hdf5Folder(path.parent).write_part(path, demo, number)
    return demo


def collect_stock(stock, demo, path):
    seen = [stock.begin(0, state=demo.spec.state)]
    seen += [stock.env.step(step.action)[0] for step in demo.steps]
    with h5py.File(path, "w") as file:
        for camera, key in FRAME_KEYS.items():
            file[key] = np.stack([observation[f"{camera}_image"] for observation in seen[:-1]])


def time_task(task, size, path):
    prepare_starts([task], seed=0, count=1)
    # The first success loads the kernels and the scene; the next is timed.
    successes = (number for number in range(50) if collect_ours(task, number, 16, path))
    next(successes)
    number, clock = next(successes), Clock()
    with clock("ours"):
        demo = collect_ours(task, number, size, path)
    with stock_with_cameras(*task, size) as stock, clock("stock"):
        collect_stock(stock, demo, path)
    return len(demo.steps), clock["ours"], clock["stock"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=128, help="a frame's side")
    parser.add_argument("--seed", type=int, default=0, help="picks a task from each suite")
    arguments = parser.parse_args()
    random = np.random.default_rng(arguments.seed)
    print("| Task | Steps | libero-rig | Stock | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for suite in SUITES:
            task = (suite, int(random.choice(Suite.tasks)))
            steps, ours_s, stock_s = time_task(task, arguments.size, Path(scratch, "demo.hdf5"))
            times = f"{ours_s:.2f} s | {stock_s:.1f} s | {stock_s / ours_s:.1f}×"
            print(f"| {suite} {task[1]} | {steps} | {times} |", flush=True)


if __name__ == "__main__":
    main()
