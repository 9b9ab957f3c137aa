"""The network, written once for NumPy, which runs it, and torch, which trains it."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAME_PX = 64
# Training also asks where the hand will next open or close, which teaches it to find things.
HINT_SIZE = 3
# For each convolution: channels out, the kernel's side, the stride.
CONVOLUTIONS = ((32, 4, 4), (64, 3, 2), (64, 3, 1), (64, 3, 2))
# The hand's position is also given as waves, without which a millimetre would hardly show.
WAVELENGTHS_M = np.array([0.64, 0.32, 0.16, 0.08])
ARM_SIZE = 30 + 6 * len(WAVELENGTHS_M)
JOINT_VELOCITIES = slice(-11, -4)

# A NumPy array or a torch tensor.
Array = Any


class Operations(NamedTuple):
    """The operations that NumPy and torch spell differently. Images have their channels last."""

    convolve: Callable[[Array, Array, int], Array]
    relu: Callable[[Array], Array]
    # From indices and a table to those rows of it.
    look_up: Callable[[Array, Array], Array]


class NetworkLayout(NamedTuple):
    """The sizes that all networks of one format share."""

    width: int
    blocks: int
    # The convolutions whose channels the instruction weighs, so that it decides what to look for.
    guided: tuple[int, ...]
    # The actions that it predicts at once.
    chunk_steps: int
    # The gripper's command is one number, or a score for each of open, stay and close.
    grip_size: int


class Prediction(NamedTuple):
    """A batch of outputs. The first two have a row for each action of the chunk."""

    motions: Array
    grips: Array
    hints: Array


class Architecture(NamedTuple):
    """A network's layout, with the inputs that it has and the kind of motion that it predicts."""

    layout: NetworkLayout
    cameras: tuple[str, ...]
    reads_state: bool
    instructions: int
    motion_size: int

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of every parameter, by name. A layer's last dimension is its output."""
        width, blocks, guided, chunk_steps, grip_size = self.layout
        layers: dict[str, tuple[int, ...]] = {"arm": (ARM_SIZE, width)} if self.reads_state else {}
        tables = {"instruction": (self.instructions, width)}
        for camera in self.cameras:
            side, channels = FRAME_PX, 3
            for index, (more, kernel, stride) in enumerate(CONVOLUTIONS):
                layers[f"{camera}.{index}"] = (kernel, kernel, channels, more)
                side, channels = side // stride, more
                if index in guided:
                    tables[f"{camera}.{index}.gain"] = (self.instructions, channels)
            layers[camera] = (side * side * channels, width)
        for block in range(blocks):
            layers[f"block{block}.in"] = layers[f"block{block}.out"] = (width, width)
        layers["head"] = (width, chunk_steps * (self.motion_size + grip_size) + HINT_SIZE)
        return layers | tables | {f"{name}.bias": shape[-1:] for name, shape in layers.items()}

    def forward(
        self, parameters: Mapping[str, Array], operations: Operations, inputs: Mapping[str, Array]
    ) -> Prediction:
        """Return what the network predicts for each of a batch.

        The inputs are `instruction`, which is an index, `arm` from `arm_features`, and each
        camera's frames, as floats from 0 to 255.
        """

        def linear(name: str, values: Array) -> Array:
            return values @ parameters[name] + parameters[f"{name}.bias"]

        def row(name: str) -> Array:
            return operations.look_up(inputs["instruction"], parameters[name])

        def features(camera: str) -> Array:
            seen = (inputs[camera] - 128) / 64
            for index, (_, _, stride) in enumerate(CONVOLUTIONS):
                name = f"{camera}.{index}"
                seen = operations.convolve(seen, parameters[name], stride)
                if index in self.layout.guided:
                    seen = seen * (1 + row(f"{name}.gain")[:, None, None])
                seen = operations.relu(seen + parameters[f"{name}.bias"])
            return seen.reshape(len(seen), -1)

        hidden = row("instruction")
        if self.reads_state:
            hidden = hidden + linear("arm", inputs["arm"])
        for camera in self.cameras:
            hidden = hidden + linear(camera, features(camera))
        for block in range(self.layout.blocks):
            inner = operations.relu(linear(f"block{block}.in", _normalised(hidden)))
            hidden = hidden + linear(f"block{block}.out", inner)
        output = linear("head", _normalised(hidden))
        chunks = output[:, :-HINT_SIZE].reshape(len(output), self.layout.chunk_steps, -1)
        motions, grips = chunks[..., : self.motion_size], chunks[..., self.motion_size :]
        return Prediction(motions, grips, output[:, -HINT_SIZE:])


def arm_features(readings: Mapping[str, np.ndarray]) -> np.ndarray:
    """Encode the arm's readings, which may be batched, as ARM_SIZE numbers of about unit size."""
    position, quat = readings["robot0_eef_pos"], readings["robot0_eef_quat"]
    phases = np.concatenate([position * (2 * math.pi / length) for length in WAVELENGTHS_M], -1)
    # Products, which unlike the quaternion itself are the same for either of its signs.
    first, second = np.triu_indices(4)
    features = (
        position * 3,
        np.sin(phases),
        np.cos(phases),
        (quat[..., first] * quat[..., second])[..., 1:] * 4,
        readings["robot0_joint_pos"] * 2 - (0, 0, 0, -4, 0, 4, 2),
        readings["robot0_joint_vel"] * 2,
        readings["robot0_gripper_qpos"] * 100 - (2, -2),
        readings["robot0_gripper_qvel"] * 20,
    )
    return np.concatenate(features, -1, dtype=np.float32)


def downsample(frames: np.ndarray) -> np.ndarray:
    """Average frames down to FRAME_PX a side, of which their own side must be a multiple."""
    factor = frames.shape[-2] // FRAME_PX
    if factor == 1:
        return frames
    blocks = frames.reshape(*frames.shape[:-3], FRAME_PX, factor, FRAME_PX, factor, 3)
    return blocks.mean(axis=(-4, -2), dtype=np.float32).round().astype(np.uint8)


def padding(kernel: int) -> int:
    """Return how many zeros border an image for a convolution kernel of this side."""
    return kernel // 2 if kernel % 2 else 0


def _normalised(values: Array) -> Array:
    return values * ((values * values).mean(-1)[:, None] + 1e-6) ** -0.5


def _convolve(images: np.ndarray, kernels: np.ndarray, stride: int) -> np.ndarray:
    side, rim = len(kernels), padding(len(kernels))
    batch, rows, columns, channels = images.shape
    padded = np.zeros((batch, rows + 2 * rim, columns + 2 * rim, channels), images.dtype)
    padded[:, rim : rim + rows, rim : rim + columns] = images
    windows = sliding_window_view(padded, (side, side), axis=(1, 2))[:, ::stride, ::stride]
    return np.tensordot(np.moveaxis(windows, 3, -1), kernels, 3)


NUMPY = Operations(_convolve, lambda values: np.maximum(values, 0), lambda rows, table: table[rows])
