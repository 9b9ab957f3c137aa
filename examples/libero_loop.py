"""A stock LIBERO loop, moved onto libero-rig. Each comment shows the line that was replaced."""

import argparse

import libero_rig


def policy(image, state, instruction):
    """Put your model here. It gets stock's keys, units and upside-down frames."""
    return [0, 0, -0.1, 0, 0, 0, -1]


parser = argparse.ArgumentParser()
parser.add_argument("--episodes", type=int, default=5)
episodes = parser.parse_args().episodes

# env = OffScreenRenderEnv(bddl_file_name=..., camera_heights=256, camera_widths=256)
env = libero_rig.make("libero_spatial", task=0, axis="camera_position", level=3)

successes = 0
for start in range(episodes):
    # env.reset(); obs = env.set_init_state(init_states[start]); ten idle steps
    obs, info = env.reset(options={"start": start})
    done = out_of_time = False
    # for t in range(max_steps):
    while not (done or out_of_time):
        action = policy(obs["agentview_image"], obs["robot0_eef_pos"], obs["instruction"])
        # obs, reward, done, info = env.step(action)
        obs, reward, done, out_of_time, info = env.step(action)
    successes += done
print(f"{successes} of {episodes} succeeded")
