"""libero-rig against stock LIBERO, side by side on one core: `python -m benchmarks.speed`.

Both sides get the same start and the same 220 actions: `scripted` doing the task, then smooth
random motion. Stock renders through Mesa on that core. Run it on an idle machine.
The last rows are of `benchmarks.loops`, which reads both frames at every step, as stock draws them.
"""

import argparse

from benchmarks.timing import ALL_CORES, Clock, keep_to_one_core

keep_to_one_core()

import mujoco
import numpy as np

import libero_rig
from benchmarks.loops import IMAGES, LOOPS, SIZE, seconds_through
from libero_rig import episode
from libero_rig.suites import CAMERAS, SUITES, Suite
from tests.stock import IDLE, Stock, episode_of, play_scripted, stock_with_cameras, wander

STEPS, QUERY_EVERY = 220, 8
CORES = [(1, "on one core"), (2, "with a second core, which stock isn't given")]
EVERY_STEP = {
    f"Episode with frames at every step, `{loop}`, {where}": (loop, cores)
    for cores, where in CORES[: len(ALL_CORES)]
    for loop in LOOPS
}
# What is timed, our figure's name and its baseline's.
COMPARISONS = [
    ("Step, no cameras", "our steps", "stock steps", STEPS),
    ("Step, against 25 bare mj_step", "our steps", "bare steps", STEPS),
    ("Reset (ours settles too)", "our reset", "stock reset", 1),
    ("Two frames", "our frames", "stock frames", -(-STEPS // QUERY_EVERY)),
    ("Episode, against the stock loop", "our episode", "stock episode", 1),
    ("Episode, against tuned stock", "our episode", "tuned episode", 1),
    ("Episode, against stock with no cameras", "our episode", "blind episode", 1),
    *((label, label, "stock episode", 1) for label in EVERY_STEP),
]


def workload(suite, task, start):
    actions = play_scripted(episode_of(suite, task, start=start)).actions
    return np.vstack([actions, wander(task, STEPS, upward=0.05)])[:STEPS]


def episodes_of(seed, tasks):
    """Return the suite, task, start and actions of so many episodes from each suite."""
    random, episodes = np.random.default_rng(seed), []
    for suite in SUITES:
        for task in random.choice(Suite.tasks, tasks, replace=False).tolist():
            start = int(random.integers(49))
            episodes.append((suite, task, start, workload(suite, task, start)))
    return episodes


def time_ours(clock, suite, task, start, actions):
    env = libero_rig.make(suite, task, image_size=SIZE)
    dict(env.reset(options={"start": start + 1})[0])
    # A start that is already settled would make the reset nearly free.
    episode._SETTLED.clear()
    with clock("our episode"):
        with clock("our reset"):
            observation, _ = env.reset(options={"start": start})
        for index, action in enumerate(actions):
            if index % QUERY_EVERY == 0:
                with clock("our frames"):
                    [observation[image] for image in IMAGES]
            with clock("our steps"):
                observation = env.step(action)[0]


def time_stock_loop(clock, suite, task, start, actions):
    """As LIBERO's examples have it: hard resets, and both cameras at every step."""
    with stock_with_cameras(suite, task, SIZE, hard_reset=True) as stock, clock("stock episode"):
        with clock("stock reset"):
            stock.begin(start, settle=False)
        for action in [IDLE] * 10 + list(actions):
            stock.env.step(action)


def time_tuned_stock(clock, suite, task, start, actions):
    """Soft resets, and frames only when they are read."""
    with stock_with_cameras(suite, task, SIZE) as stock:
        for image in IMAGES:
            stock.env.env.modify_observable(image, "enabled", False)
        with clock("tuned episode"):
            stock.begin(start)
            for index, action in enumerate(actions):
                if index % QUERY_EVERY == 0:
                    with clock("stock frames"):
                        for camera in CAMERAS:
                            stock.env.sim.render(SIZE, SIZE, camera_name=camera)
                stock.env.step(action)


def time_blind_stock(clock, suite, task, start, actions):
    stock = Stock(suite, task)
    stock.begin(start)
    model, data = stock.env.sim.model._model, stock.env.sim.data._data
    bare = mujoco.MjData(model)
    with clock("blind reset"):
        stock.begin(start)
    for action in actions:
        with clock("stock steps"):
            stock.env.step(action)
        # From the very states that stock passes through, with its torques held.
        bare.qpos, bare.qvel, bare.ctrl = data.qpos, data.qvel, data.ctrl
        bare.qacc_warmstart = data.qacc_warmstart
        with clock("bare steps"):
            mujoco.mj_step(model, bare, 25)
    clock["blind episode"] = clock["blind reset"] + clock["stock steps"]


def time_our_loops(clock, *episode):
    for label, (loop, cores) in EVERY_STEP.items():
        (clock[label],) = seconds_through(loop, cores, [episode])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1, help="tasks from each suite")
    parser.add_argument("--seed", type=int, default=0, help="picks the tasks and starts")
    arguments = parser.parse_args()
    episodes, clocks = episodes_of(arguments.seed, arguments.tasks), []
    for suite, task, start, actions in episodes:
        clocks.append(clock := Clock())
        # Our episodes stand on either side of the stock loop's, since a machine's speed drifts.
        timers = time_blind_stock, time_tuned_stock, time_ours, time_stock_loop, time_our_loops
        for timer in timers:
            timer(clock, suite, task, start, actions)
        print(f"{suite} {task}: {clock['our episode']:.2f} s to {clock['stock episode']:.1f} s")
    print("\n| | libero-rig | Baseline | Ratio | Range over tasks |\n|---|---|---|---|---|")
    for label, ours, theirs, count in COMPARISONS:
        times_ms = np.array([[clock[ours], clock[theirs]] for clock in clocks]) * 1000 / count
        (our_ms, their_ms), ratios = times_ms.mean(axis=0), times_ms[:, 1] / times_ms[:, 0]
        print(
            f"| {label} | {our_ms:,.2f} ms | {their_ms:,.2f} ms | {their_ms / our_ms:.1f}× "
            f"| {ratios.min():.1f} to {ratios.max():.1f} |"
        )


if __name__ == "__main__":
    main()
