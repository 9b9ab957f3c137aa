"""Stock's random placement of objects and fixtures, which draws the same numbers in its order."""

import copy
import math
from typing import NamedTuple

import numpy as np

from libero_rig._support.physics import mujoco
from libero_rig.errors import RigError
from libero_rig.sim.controller import JOINTS
from libero_rig.sim.rotations import compose
from libero_rig.tasks.catalog import FixturePose
from libero_rig.tasks.scene import Scene
from libero_rig.tasks.stock_facts import PlacementRule, StockFacts

# Stock tries each item this often. Then it begins the reset again, which we do only so many times.
TRIES_PER_ITEM = 5000
MAX_RESETS = 20


class _Placed(NamedTuple):
    pos: np.ndarray
    quat: np.ndarray
    rule: PlacementRule


class Placer:
    """Places one environment's scene. A draw depends on the resets before it, as stock's does."""

    def __init__(
        self,
        scene: Scene,
        facts: StockFacts,
        *,
        hard_reset: bool = False,
        noise_rad: float = 0.0,
        noise_type: str = "gaussian",
    ) -> None:
        """The noise is on the arm's joint angles, and is "gaussian" or "uniform"."""
        self._scene, self._facts, self._hard_reset = scene, facts, hard_reset
        self._noise_rad, self._is_gaussian = noise_rad, noise_type == "gaussian"
        # Where the last draw stood each fixture.
        self.fixtures: dict[str, FixturePose] = {}
        # Each hard reset builds the scene again, and adds its joint draws to those it had.
        self._builds = 1

    def place(self, random: np.random.RandomState, is_reset: bool) -> np.ndarray:
        """Return time, qpos and qvel of a new placement, and set `fixtures`."""
        model = self._scene.model
        for _ in range(MAX_RESETS):
            if is_reset and self._hard_reset:
                self._builds, self.fixtures = self._builds + 1, {}
            qpos = self._draw_joints(random)
            placed, stuck = self._draw_items(random, qpos)
            if not stuck:
                break
        else:
            raise RigError(f"There is no room to place {stuck}. Widen its region in the BDDL file.")
        fixtures = {}
        for item, (pos, quat, rule) in placed.items():
            pose = np.concatenate([pos, quat])
            if rule.joint is None:
                fixtures[item] = tuple(pose.tolist())
            else:
                qpos[model.joint(rule.joint).qposadr[0] + np.arange(7)] = pose
        self.fixtures = fixtures
        return np.concatenate([[0.0], qpos, np.zeros(model.nv)])

    def _draw_joints(self, random: np.random.RandomState) -> np.ndarray:
        model = self._scene.model
        qpos = model.qpos0.copy()
        # Drawn even when there is no noise.
        unit = random.randn(JOINTS) if self._is_gaussian else random.uniform(-1, 1, JOINTS)
        qpos[:JOINTS] = self._scene.description.default_pose_rad + unit * self._noise_rad
        qpos[JOINTS : JOINTS + 2] = self._facts.finger_qpos
        for draw in self._facts.joint_draws * self._builds:
            value = random.uniform(draw.low, draw.high)
            for joint in draw.joints:
                qpos[model.joint(joint).qposadr] = value
        return qpos

    def _draw_items(
        self, random: np.random.RandomState, qpos: np.ndarray
    ) -> tuple[dict[str, _Placed], str | None]:
        """Return the items placed, and the name of the one that found no room, if any."""
        placed: dict[str, _Placed] = {}
        sites = self._sites(qpos)
        for rule in self._facts.placements:
            origin = np.array(rule.origin_m)
            if rule.reference:
                origin += placed[rule.reference].pos
            if rule.reference and rule.site:
                origin += _single_precision_matrix(placed[rule.reference].quat) @ sites[rule.site]
            for _ in range(TRIES_PER_ITEM):
                x_range, y_range = rule.rectangles_m[random.randint(len(rule.rectangles_m))]
                pos = origin + np.array([random.uniform(*x_range), random.uniform(*y_range), 0])
                if not (rule.keeps_clear and any(_overlap(rule, pos, p) for p in placed.values())):
                    placed[rule.item] = _Placed(pos, _draw_quat(rule, random), rule)
                    break
            else:
                return placed, rule.item
        return placed, None

    def _sites(self, qpos: np.ndarray) -> dict[str, np.ndarray]:
        """Return where sites are in the world before this draw, which stock takes for offsets."""
        names = [rule.site for rule in self._facts.placements if rule.site]
        if not names:
            return {}
        model = copy.copy(self._scene.model)
        for fixture, pose in self.fixtures.items():
            body = model.body(self._scene.description.items[fixture].body)
            body.pos, body.quat = pose[:3], pose[3:]
        data = mujoco.MjData(model)
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        return {name: data.site(name).xpos.copy() for name in names}


def _overlap(rule: PlacementRule, pos: np.ndarray, other: _Placed) -> bool:
    x, y, z = pos - other.pos
    is_near = math.hypot(x, y) <= rule.radius_m + other.rule.radius_m
    return is_near and z <= other.rule.top_m - rule.bottom_m


def _draw_quat(rule: PlacementRule, random: np.random.RandomState) -> np.ndarray:
    quat = np.array([0.0, 0.0, 0.0, 1.0])
    for turn in rule.turns:
        angle = random.uniform(turn.low_rad, turn.high_rad) if turn.is_drawn else turn.low_rad
        single = np.zeros(4)
        single[turn.cosine_at], single[turn.sine_at] = np.cos(angle / 2), np.sin(angle / 2)
        quat = _single_precision_product(single, quat) if rule.multiplies_turns else single
    if rule.own_quat:
        quat = _single_precision_product(quat, np.array(rule.own_quat))
    return quat


def _single_precision_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiply two quaternions with w last, and round as robosuite does."""
    return np.roll(compose(np.roll(a, 1), np.roll(b, 1)), -1).astype(np.float32).astype(float)


def _single_precision_matrix(quat: np.ndarray) -> np.ndarray:
    """Return the matrix of a quaternion with w first, rounded as robosuite rounds it."""
    single = quat.astype(np.float32)
    single = (single.astype(float) * math.sqrt(2 / float(single @ single))).astype(np.float32)
    (x, y, z), squares = single[0] * single[1:], np.outer(single[1:], single[1:])
    matrix = (squares + np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], np.float32)).astype(float)
    diagonal = matrix.diagonal()
    np.fill_diagonal(matrix, 1 - (diagonal.sum() - diagonal))
    return matrix
