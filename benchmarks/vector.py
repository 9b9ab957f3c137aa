"""`make_vec` against one environment, and against stock's own: `python -m benchmarks.vector`.

Linux only. It keeps to two cores, which should be idle. Stock draws through Mesa.
"""

import argparse
import os
import re
import time
from functools import partial
from pathlib import Path

os.environ.update(LP_NUM_THREADS="0", OPENBLAS_NUM_THREADS="1")

import numpy as np

from benchmarks.timing import Clock
from libero_rig import make, make_vec
from libero_rig.suites import CAMERAS
from libero_rig.tasks.stock import StockTask, import_libero
from tests.stock import wander

TASK, RIG = ("libero_object", 4), {"camera_orientation": {"degrees": [0, 10]}}
CORES, ENVS, MANY, CHUNK = 2, 8, 256, 8
# Each row's name, the steps from one pair of frames to the next, and the steps that are timed.
LOADS = [("None", None, 240), ("At every step", 1, 120), ("At every eighth", CHUNK, 240)]
STOCK_STEPS, RESETS = 24, 25
ACTIONS = np.stack([wander(index, 240, upward=0.05) for index in range(ENVS)])


def ours(count, every, size, threads=None):
    options = {"rig": RIG, "cameras": bool(every), "image_size": size, "threads": threads}
    return make_vec(TASK[0], count, TASK[1], **options)


def our_rates(every, steps, size):
    """Steps a second of `make`, and of `make_vec` with one and with eight, on the same episodes.

    One environment is timed on one thread, and then with a second to draw a camera, as `make` has.
    Eight are timed on one thread too, which tells the cost of their taking turns in the cache.
    """
    options = {"rig": RIG, "cameras": bool(every), "image_size": size, "fresh": True}
    plain = [make(*TASK, **options) for _ in range(ENVS)]
    ones = {threads: [ours(1, every, size, threads) for _ in plain] for threads in (1, CORES)}
    eights, clock = [ours(ENVS, every, size, threads) for threads in (1, CORES)], Clock()
    for eight in eights:
        eight.reset(seed=0)
    for index in range(ENVS):
        for env in (plain[index], ones[1][index], ones[CORES][index]):
            env.reset(seed=index)
    # They take turns, so that a change in the machine's speed strikes them alike.
    for block in np.split(ACTIONS[:, :steps], steps // 24, axis=1):
        calls = np.split(block, 24 // CHUNK, axis=1) if every == CHUNK else block.swapaxes(0, 1)
        with clock("make"):
            for index, env in enumerate(plain):
                for call in calls:
                    dict((env.step_chunk if every == CHUNK else env.step)(call[index])[0])
        for threads, each in ones.items():
            with clock(threads):
                for index, envs in enumerate(each):
                    for call in calls:
                        envs.step(call[index : index + 1])
        for number, eight in enumerate(eights):
            with clock(f"eight {number}"):
                for call in calls:
                    eight.step(call)
    return [ENVS * steps / seconds for seconds in clock.values()]


def stock_env(size):
    """Stock, which draws only if an eighth number of the action asks it to."""
    env = StockTask(*TASK).make_env(cameras=True, camera_heights=size, camera_widths=size)
    for camera in CAMERAS:
        env.env.modify_observable(f"{camera}_image", "enabled", False)
    step = env.step

    def step_and_draw(command):
        action, draws = command[:-1], bool(command[-1])
        seen, *rest = step(action)
        assert f"{CAMERAS[0]}_image" not in seen
        for camera in CAMERAS * draws:
            seen[f"{camera}_image"] = env.sim.render(size, size, camera_name=camera)
        return seen, *rest

    env.step = step_and_draw
    return env


def stock_rates(size):
    """Steps a second in stock's `SubprocVectorEnv`, with a process for each core."""
    envs, rates = import_libero().envs.SubprocVectorEnv([partial(stock_env, size)] * CORES), []
    for _, every, _ in LOADS:
        envs.reset()
        envs.set_init_state(StockTask(*TASK).starts[:CORES])
        began = time.perf_counter()
        for step in range(STOCK_STEPS):
            draws = bool(every) and (step + 1) % every == 0
            envs.step(np.c_[ACTIONS[:CORES, step], [draws] * CORES])
        rates.append(CORES * STOCK_STEPS / (time.perf_counter() - began))
    envs.close()
    return rates


def resident_mb():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def print_memory(size):
    """Each batch stays, so that none is built in memory that another has freed."""
    kept, sizes_mb = [], []
    for count in (1, ENVS, MANY):
        kept.append(envs := ours(count, 1, size))
        envs.reset(seed=0)
        began = time.perf_counter()
        for _ in range(2):
            envs.step(np.resize(ACTIONS[:, 0], (count, 7)))
        sizes_mb.append(resident_mb())
    rate = 2 * MANY / (time.perf_counter() - began)
    first, (few, many) = sizes_mb[0], np.diff(sizes_mb)
    print(f"One environment: {first:.0f} MB. {ENVS} more, with a thread: {few / ENVS:.1f} MB each.")
    print(f"{MANY} more: {many / MANY:.1f} MB each, and {rate:.0f} steps a second with frames.")


def print_resets(size):
    for suite in ("libero_spatial", "libero_object", "libero_goal", "libero_10"):
        envs, times_ms = make_vec(suite, 1, TASK[1], rig=RIG, image_size=size), []
        envs.reset(seed=0)
        for _ in range(RESETS):
            began = time.perf_counter()
            envs.reset()
            times_ms.append(1000 * (time.perf_counter() - began))
        mean, most = np.mean(times_ms), max(times_ms)
        print(f"A fresh reset with its frames, on {suite}: {mean:.0f} ms, and {most:.0f} at most.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=128, help="the side of a frame")
    size = parser.parse_args().size
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-CORES:])
    print_memory(size)
    print_resets(size)
    rates = [our_rates(every, steps, size) for _, every, steps in LOADS]
    print(
        "\n| Frames | `make` | One, on a core | One, on two | Eight, on a core | Eight | Stock "
        f"| Over one on a core | Over eight on a core | Over stock |\n|---|{'--:|' * 9}"
    )
    for (name, *_), own, stock in zip(LOADS, rates, stock_rates(size), strict=True):
        cells = " | ".join(f"{rate:,.0f}" for rate in (*own, stock))
        ratios = f"{own[-1] / own[1]:.2f}× | {own[-1] / own[-2]:.2f}× | {own[-1] / stock:.0f}×"
        print(f"| {name} | {cells} | {ratios} |")


if __name__ == "__main__":
    main()
