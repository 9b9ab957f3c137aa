"""An episode with both frames read at every step, through `make`, `make_vec` and `exec`.

python -m benchmarks.loops

`benchmarks.speed` sets these times against stock's. Each loop runs in a new process, on one core
and then with a second, which should be idle. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np

from benchmarks.timing import ALL_CORES

SIZE, SETTLE_STEPS, IDLE = 256, 10, [0, 0, 0, 0, 0, 0, -1]
IMAGES = "agentview_image", "robot0_eye_in_hand_image"


def through_make(suite, task):
    import libero_rig

    env = libero_rig.make(suite, task, image_size=SIZE)
    return lambda start: env.reset(options={"start": start})[0], lambda a: env.step(a)[0]


def through_make_vec(suite, task):
    import libero_rig

    envs = libero_rig.make_vec(suite, 1, task, image_size=SIZE)

    def step(action):
        # It would begin another episode on success, where stock and the other loops go on.
        envs._has_ended[:] = False
        return envs.step(action[None])[0]

    return lambda start: envs.reset(options={"start": start})[0], step


def through_exec(suite, task):
    from libero.libero import benchmark
    from libero.libero.envs import OffScreenRenderEnv

    tasks, sizes = benchmark.get_benchmark(suite)(), {"camera_heights": SIZE, "camera_widths": SIZE}
    env = OffScreenRenderEnv(bddl_file_name=tasks.get_task_bddl_file_path(task), **sizes)
    states = tasks.get_task_init_states(task)

    def begin(start):
        env.seed(start)
        env.reset()
        env.set_init_state(states[start])
        return [env.step(IDLE)[0] for _ in range(SETTLE_STEPS)][-1]

    return begin, lambda action: env.step(action)[0]


LOOPS = {"make": through_make, "make_vec": through_make_vec, "exec": through_exec}


def time_episode(loop, suite, task, start, actions):
    """Return the seconds for a reset and these steps, once another start has loaded the task."""
    begin, step = LOOPS[loop](suite, task)
    actions = np.array(actions)
    for own_start, own_actions in ((start + 1, actions[:4]), (start, actions)):
        began, seen = time.perf_counter(), begin(own_start)
        [seen[image] for image in IMAGES]
        for action in own_actions:
            seen = step(action)
            [seen[image] for image in IMAGES]
    return time.perf_counter() - began


def seconds_through(loop, cores, episodes):
    """Return the time of each (suite, task, start, actions) through a loop, on so many cores."""
    command = [sys.executable, "-m", "benchmarks.loops", "--play", loop]
    if loop == "exec":
        command = [sys.executable, "-m", "libero_rig", "exec", "--", *command]
    printed = subprocess.check_output(
        command,
        input=json.dumps(episodes, default=np.ndarray.tolist).encode(),
        preexec_fn=lambda: os.sched_setaffinity(0, ALL_CORES[-cores:]),
    )
    return json.loads(printed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="picks the tasks and starts")
    parser.add_argument("--play", choices=LOOPS, help=argparse.SUPPRESS)
    parser.add_argument("loops", nargs="*", default=[*LOOPS], metavar="LOOP")
    arguments = parser.parse_args()
    if arguments.play:
        episodes = json.load(sys.stdin)
        print([time_episode(arguments.play, *episode) for episode in episodes])
        return
    from benchmarks.speed import STEPS, episodes_of

    episodes = episodes_of(arguments.seed, 1)
    print("| ms a step | One core | With a second |\n|---|--:|--:|")
    for loop in arguments.loops:
        one, two = (1000 * np.mean(seconds_through(loop, n, episodes)) / STEPS for n in (1, 2))
        print(f"| `{loop}` | {one:.2f} | {two:.2f} |")


if __name__ == "__main__":
    main()
