"""This checkout against another, side by side on one core: `python -m benchmarks.compare PATH`.

PATH is another source tree, such as a `git worktree` of a release. Each side plays the episodes of
`benchmarks.speed` in a process of its own. They take short turns and count their own CPU time, so
other work on the machine slows both alike.
"""

import argparse
import multiprocessing
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.timing import keep_to_one_core

STEPS_A_TURN = 40
# In a side's process: its environment, its latest observation and the keys to read.
playing = {}


def use_tree(tree):
    os.environ["PYTHONPATH"] = str(tree / "src")
    sys.path.insert(0, str(tree / "src"))


def begin(suite, task, start, size, images):
    import libero_rig

    env = libero_rig.make(suite, task, image_size=size)
    # Loads the kernels and the meshes.
    dict(env.reset(options={"start": start + 1})[0])
    playing.update(env=env, images=images)
    playing.update(observation=env.reset(options={"start": start})[0], steps=0)


def take_turn(actions, read_every):
    """Return the seconds spent on frames and on steps."""
    frames_s = steps_s = 0.0
    for action in actions:
        began = time.process_time()
        if read_every and playing["steps"] % read_every == 0:
            [playing["observation"][image] for image in playing["images"]]
        drawn = time.process_time()
        playing["observation"] = playing["env"].step(action)[0]
        frames_s, steps_s = frames_s + drawn - began, steps_s + time.process_time() - drawn
        playing["steps"] += 1
    return frames_s, steps_s


def time_episode(sides, episode, actions, read_every):
    """Return each side's milliseconds for two frames or, if none are read, for a step."""
    seconds = Counter()
    for side in sides:
        side.submit(begin, *episode).result()
    for number, first in enumerate(range(0, len(actions), STEPS_A_TURN)):
        # The side that goes first may have to read a texture from the disk.
        for side in sides[:: (-1) ** number]:
            turn = side.submit(take_turn, actions[first : first + STEPS_A_TURN], read_every)
            seconds[side] += turn.result()[0 if read_every else 1]
    return [1000 * seconds[side] / len(actions[:: read_every or 1]) for side in sides]


def main():
    keep_to_one_core()
    # Not at the top, where each side's process would import this checkout's package too.
    from benchmarks.speed import IMAGES, QUERY_EVERY, SIZE, episodes_of

    rows = {
        "step": ("Step, no cameras", 0),
        "frames": (f"Two frames, read every {QUERY_EVERY} steps", QUERY_EVERY),
        "all-frames": ("Two frames, read at every step", 1),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, metavar="PATH", help="the other source tree")
    parser.add_argument("--tasks", type=int, default=1, help="tasks from each suite")
    parser.add_argument("--seed", type=int, default=0, help="picks the tasks and starts")
    parser.add_argument("--size", type=int, default=SIZE, help="the frames' side in pixels")
    parser.add_argument("--rows", nargs="+", choices=rows, default=[*rows], help="what to time")
    arguments = parser.parse_args()
    if not (arguments.other / "src" / "libero_rig").is_dir():
        parser.error(f"{arguments.other} has no src/libero_rig.")
    trees = Path(__file__).parents[1], arguments.other.absolute()
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = (ProcessPoolExecutor(1, spawn, use_tree, (tree,)) for tree in trees)
    times_ms = {row: [] for row in arguments.rows}
    with ours, theirs:
        for suite, task, start, actions in episodes_of(arguments.seed, arguments.tasks):
            episode = suite, task, start, arguments.size, IMAGES
            for row, times in times_ms.items():
                times.append(time_episode((ours, theirs), episode, actions, rows[row][1]))
                print(f"{suite} {task}, {row}: {times[-1][0]:.2f} ms to {times[-1][1]:.2f} ms")
    print("\n| | This checkout | The other | Ratio | Range over tasks |\n|---|---|---|---|---|")
    for row, times in times_ms.items():
        (our_ms, their_ms), ratios = np.mean(times, axis=0), [b / a for a, b in times]
        print(
            f"| {rows[row][0]} | {our_ms:.2f} ms | {their_ms:.2f} ms | {their_ms / our_ms:.2f}× "
            f"| {min(ratios):.2f} to {max(ratios):.2f} |"
        )


if __name__ == "__main__":
    main()
