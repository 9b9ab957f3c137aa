"""From an observation to a model's request, and from its reply to actions, as a profile says."""

import functools
import io
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import PIL.Image

from libero_rig.errors import InputError, require_name
from libero_rig.policies.served.profile import CAMERA_NAMES, Actions, Image, Profile
from libero_rig.policies.served.wire import ReplyError
from libero_rig.render import checked_image_size, image_shape
from libero_rig.sim.rotations import axis_angle, rotation_vector

Observation = Mapping[str, Any]

# `eef` is the hand as observed; `controller` is the grip site, a quarter turn from it.
PARTS: dict[str, Callable[[Observation], np.ndarray]] = {
    "eef_pos": lambda seen: seen["robot0_eef_pos"],
    "eef_quat": lambda seen: seen["robot0_eef_quat"],
    "eef_axis_angle": lambda seen: axis_angle(seen["robot0_eef_quat"]),
    "gripper_qpos": lambda seen: seen["robot0_gripper_qpos"],
    "gripper_qvel": lambda seen: seen["robot0_gripper_qvel"],
    "joint_pos": lambda seen: seen["robot0_joint_pos"],
    "joint_vel": lambda seen: seen["robot0_joint_vel"],
    "controller_pos": lambda seen: seen["robot0_controller_pos"],
    "controller_axis_angle": lambda seen: rotation_vector(seen["robot0_controller_mat"]),
    "controller_rot6d": lambda seen: seen["robot0_controller_mat"][:, :2].T.ravel(),
    "zeros": lambda _: np.zeros(64),
}
_PART = re.compile(r"(?P<name>\w+)(?:\[(?:(?P<index>\d+)|(?P<start>\d*):(?P<stop>\d+))\])?")

# To LIBERO's command, in which -1 opens and +1 closes.
GRIPPERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "unchanged": lambda value: value,
    "binary": lambda value: np.where(value < 0, -1.0, 1.0),
    "one_opens": lambda value: -np.sign(2 * value - 1),
    "one_closes": lambda value: np.where(value > 0.5, 1.0, -1.0),
}
POSE_COLUMNS = {"axis_angle": 6, "rot6d": 9}


def build_request(profile: Profile, observation: Observation) -> dict[str, Any]:
    """Return the request's values. Only the profile's cameras are read, so no other is drawn."""
    request: dict[str, Any] = {}
    for key, image in profile.images.items():
        camera = CAMERA_NAMES[image.camera]
        frame = observation[f"{camera}_{image.kind}"]
        request[key] = sent = _prepare_image(frame, image)
        if image.intrinsics:
            to_sent = _pixel_map(frame.shape, sent.shape, image)
            request[image.intrinsics] = to_sent @ observation[f"{camera}_intrinsics"]
        if image.extrinsics:
            request[image.extrinsics] = observation[f"{camera}_extrinsics"]
        if image.names:
            request[image.names] = observation["segmentation_names"]
    for key, parts in profile.states.items():
        request[key] = np.concatenate([_read_part(part, observation) for part in parts])
    if profile.instruction:
        request[profile.instruction] = observation["instruction"]
    return request | profile.constants


def _prepare_image(frame: np.ndarray, image: Image) -> np.ndarray:
    """Return the frame flipped, compressed and resized as the profile says."""
    frame = frame[::-1] if image.flip in ("rot180", "vflip") else frame
    if image.flip in ("rot180", "hflip") and frame.ndim == 2:
        frame = frame[:, ::-1]
    elif image.flip in ("rot180", "hflip"):
        # Channel by channel: NumPy copies reversed three-byte pixels several times slower.
        frame = np.stack([frame[:, ::-1, channel] for channel in range(3)], axis=-1)
    frame = np.ascontiguousarray(frame)
    if not (image.jpeg or image.resize):
        return frame
    picture = PIL.Image.fromarray(frame)
    if image.jpeg:
        picture.save(encoded := io.BytesIO(), "JPEG", quality=image.jpeg)
        picture = PIL.Image.open(encoded)
    if image.resize:
        resampling = PIL.Image.Resampling[image.filter.upper() if frame.ndim == 3 else "NEAREST"]
        picture = picture.resize(image_shape(checked_image_size(image.resize))[::-1], resampling)
    return np.asarray(picture)


def _pixel_map(drawn: tuple[int, ...], sent: tuple[int, ...], image: Image) -> np.ndarray:
    """Return the 3 × 3 matrix from a pixel of the upright frame to one of the image as sent."""
    # A frame comes bottom row first, so it is "vflip" that leaves it upright.
    is_reversed = image.flip in ("rot180", "hflip"), image.flip in ("hflip", "none")
    matrix = np.eye(3)
    for axis, (before, after) in enumerate(zip(drawn[1::-1], sent[1::-1], strict=True)):
        matrix[axis, axis] = scale = after / before * (-1 if is_reversed[axis] else 1)
        matrix[axis, 2] = (after - 1) / 2 - scale * (before - 1) / 2
    return matrix


def _read_part(part: str, observation: Observation) -> np.ndarray:
    """Read `eef_pos`, one value as `eef_pos[2]`, or several as `zeros[:11]`."""
    name, start, stop = parse_part(part)
    values = PARTS[name](observation)
    if stop is not None and not start < stop <= len(values):
        raise InputError(f"The profile asks for {part}, but {name} has {len(values)} values.")
    return values[start:stop]


@functools.cache
def parse_part(part: str) -> tuple[str, int, int | None]:
    """Return the name in a part of a state, and where its slice starts and stops."""
    match = _PART.fullmatch(part)
    name = require_name("part of a state", match["name"] if match else part, PARTS)
    assert match
    if match["index"]:
        return name, int(match["index"]), int(match["index"]) + 1
    if name == "zeros" and not match["stop"]:
        raise InputError("The profile doesn't say how many zeros. Write zeros[:3] for three.")
    return name, int(match["start"] or 0), int(match["stop"]) if match["stop"] else None


def take_rows(array: np.ndarray, meaning: Actions, steps: int | None) -> np.ndarray:
    """Return the rows to run, in the model's own terms."""
    rows, columns = np.array(array, dtype=float, ndmin=2), POSE_COLUMNS[meaning.rotation] + 1
    wide_enough = rows.shape[-1] >= columns if meaning.padded else rows.shape[-1] == columns
    if rows.ndim != 2 or not wide_enough or len(rows) < (steps or 1):
        raise ReplyError(
            f"actions of shape {array.shape}, where {steps or 1} or more rows of {columns} are due"
        )
    return rows[:steps, :columns]


def to_commands(rows: np.ndarray, meaning: Actions) -> np.ndarray:
    """Return (n, 7) actions. A row that isn't finite becomes NaN, which fails the episode."""
    with np.errstate(all="ignore"):
        turns = _from_rot6d(rows[:, 3:9]) if meaning.rotation == "rot6d" else rows[:, 3:6]
        commands = np.column_stack([rows[:, :3], turns, GRIPPERS[meaning.gripper](rows[:, -1])])
    commands[~np.isfinite(rows).all(axis=1)] = np.nan
    return commands


def _from_rot6d(columns: np.ndarray) -> np.ndarray:
    """Gram-Schmidt on a matrix's first two columns; NaN where they span no plane."""
    first = columns[:, :3] / np.linalg.norm(columns[:, :3], axis=1, keepdims=True)
    second = columns[:, 3:] - (first * columns[:, 3:]).sum(axis=1, keepdims=True) * first
    second /= np.linalg.norm(second, axis=1, keepdims=True)
    third = np.cross(first, second)
    matrices, turns = np.stack([first, second, third], axis=-1), np.full(first.shape, np.nan)
    for row in np.flatnonzero(np.linalg.norm(third, axis=1) > 0.5):
        turns[row] = rotation_vector(matrices[row])
    return turns
