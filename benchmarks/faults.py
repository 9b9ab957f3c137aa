"""What faults add to an episode's time: `python -m benchmarks.faults`.

It times each fault of the mechanism, and a growing one, against nominal.
"""

import time

import libero_rig
from benchmarks.timing import keep_to_one_core

ROUNDS, STEPS, FRAMES_EVERY = 4, 120, 5
RIGS = {
    "slow_gripper": {"ms": 800},
    "hand_payload": {"kg": 0.3},
    "joint_friction": {"nm": 1},
    "backlash": {"degrees": 0.9},
    "encoder_bias": {"degrees": 1},
    "camera_orientation": {"degrees": 10, "over_s": 100},
}


def episode_s(env):
    began = time.process_time()
    env.reset(options={"start": 0})
    for step in range(STEPS):
        swing = 0.3 * (-1) ** ((step + 10) // 20)
        observation = env.step([swing, swing, 0, 0, 0, swing, swing])[0]
        if step % FRAMES_EVERY == 0:
            dict(observation)
    return time.process_time() - began


def warmed(**options):
    env = libero_rig.make("libero_spatial", 0, **options)
    episode_s(env)
    return env


def main():
    keep_to_one_core()
    envs = {"nominal": warmed(), **{axis: warmed(rig={axis: t}) for axis, t in RIGS.items()}}
    spent = dict.fromkeys(envs, 0.0)
    # One start throughout, or the first to take each would settle it for the others.
    for _ in range(ROUNDS):
        for axis, env in envs.items():
            spent[axis] += episode_s(env)
    for axis, table in RIGS.items():
        print(f"{axis} {table}: {spent[axis] / spent['nominal'] - 1:+.0%}")


if __name__ == "__main__":
    main()
