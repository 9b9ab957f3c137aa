"""The subprocess that compiles the simulator and the renderer for `libero-rig prepare`."""

from libero_rig._support import spinning
from libero_rig._support.builders import requested_items
from libero_rig.env import make

if __name__ == "__main__":
    spinning.load_kernels()
    # Every task, since only those with a mirror or with glass call some of the kernels.
    for suite, task in requested_items():
        env = make(suite, task, image_size=64, reward="progress")
        dict(env.reset(options={"start": 0})[0])
        # A second frame is drawn from the first, by further kernels.
        dict(env.step([0.0] * 7)[0])
