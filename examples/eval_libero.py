"""An evaluation script for the original LIBERO, in the style of openpi's and OpenVLA's.

libero-rig exec -- python examples/eval_libero.py --suite libero_spatial --trials 1
"""

import argparse
from pathlib import Path

from libero.libero import benchmark, get_libero_path
from libero.libero.envs import OffScreenRenderEnv

# The built-in network stands in for your model. The rest of the script is plain LIBERO.
from libero_rig.policies.base import TaskInfo
from libero_rig.policies.baseline import BaselinePolicy

WAIT_STEPS, IDLE = 10, [0, 0, 0, 0, 0, 0, -1]


def succeeds(env, initial_state, actor, max_steps):
    env.reset()
    observation = env.set_init_state(initial_state)
    for _ in range(WAIT_STEPS):
        observation, *_ = env.step(IDLE)
    chunk = []
    for _ in range(max_steps):
        chunk = chunk or list(actor.act(observation))
        observation, _, done, _ = env.step(chunk.pop(0))
        if done:
            return True
    return False


parser = argparse.ArgumentParser()
parser.add_argument("--suite", default="libero_spatial")
parser.add_argument("--trials", type=int, default=50)
parser.add_argument("--max-steps", type=int, default=220)
parser.add_argument("--weights", help="a file from `libero-rig train`, or else the built-in ones")
options = parser.parse_args()

model = BaselinePolicy.from_arguments({"weights": options.weights} if options.weights else {})
suite = benchmark.get_benchmark_dict()[options.suite]()
for index in range(suite.n_tasks):
    task = suite.get_task(index)
    file = Path(get_libero_path("bddl_files"), task.problem_folder, task.bddl_file)
    env = OffScreenRenderEnv(bddl_file_name=str(file), camera_heights=64, camera_widths=64)
    env.seed(0)
    successes = sum(
        succeeds(env, state, model.begin(TaskInfo(options.suite, task.language)), options.max_steps)
        for state in suite.get_task_init_states(index)[: options.trials]
    )
    print(f"{successes}/{options.trials} {task.language}")
    env.close()
