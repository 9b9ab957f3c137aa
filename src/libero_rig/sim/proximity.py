"""Hides from MuJoCo's collision test the pairs of bodies that provably can't touch.

Each geom and each body has a box in the body's frame. Two bodies whose boxes are a gap apart need
no test until, between them, they have travelled that far. MuJoCo tests the rest, so it finds the
same contacts in the same order. Each step looks at the model anew, and so follows any edit.
"""

import math
from typing import NamedTuple

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel
from libero_rig._support.physics import mujoco
from libero_rig.sim import algebra as la
from libero_rig.sim import boxes
from libero_rig.sim import engine as mj
from libero_rig.sim.engine import Engine

# Far above the rounding of a gap, and ten times the tolerance of the convex colliders.
SLACK_M = 1e-5
PARENTS_COLLIDE = int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)

BODY = np.dtype(
    [
        ("box", "f8", 6),
        # How far from the body's origin its box reaches.
        ("reach_m", "f8"),
        # No point of the box has gone further since the step began.
        ("travel_m", "f8"),
        ("last_pos", "f8", 3),
        ("last_mat", "f8", 9),
        ("own_type", "i4"),
        ("own_affinity", "i4"),
    ]
)


class Proximity(NamedTuple):
    """What is known, within one step, of how near the bodies are to each other."""

    shapes: boxes.Shapes
    # The model's arrays of these names.
    body_contype: np.ndarray
    body_conaffinity: np.ndarray
    body_weldid: np.ndarray
    body_parentid: np.ndarray
    bodies: np.ndarray
    geom_boxes: np.ndarray
    # For two bodies, the sum of their travels up to which they are surely apart.
    apart_until_m: np.ndarray


def make_proximity(model: mujoco.MjModel) -> Proximity:
    """Return the arrays for a model, which `step1` fills."""
    return Proximity(
        shapes=boxes.shapes_of(model),
        **mj.arrays_of(model, Proximity),
        bodies=np.zeros(model.nbody, BODY),
        geom_boxes=np.zeros((model.ngeom, 6)),
        apart_until_m=np.zeros((model.nbody, model.nbody)),
    )


@inline_kernel
def step1(engine: Engine, near: Proximity, begins_step: bool) -> None:
    """Run mj_step1 on the whole scene, but test only the pairs that may touch."""
    mj.kinematics(engine.model, engine.data)
    if begins_step:
        _measure(engine, near)
    own_bvactive = _hide_far_bodies(engine, near)
    mj.step1(engine.model, engine.data)
    _reveal_bodies(engine, near, own_bvactive)


@inline_kernel
def find_contacts(engine: Engine, near: Proximity) -> None:
    """Do what mj_kinematics and mj_collision do, but place only the geoms that may touch."""
    header = engine.header[0]
    # Both stages then pass over the later geoms. The broad phase only picks its axes by them.
    header.ngeom = min(near.shapes.body_geomnum[0] + 1, len(near.geom_boxes))
    mj.kinematics(engine.model, engine.data)
    own_bvactive = _hide_far_bodies(engine, near)
    for index in range(len(near.bodies)):
        if near.body_weldid[index] and near.body_contype[index] | near.body_conaffinity[index]:
            boxes.place_geoms(engine, near.shapes, index)
    mj.collision(engine.model, engine.data)
    _reveal_bodies(engine, near, own_bvactive)
    header.ngeom = len(near.geom_boxes)


@inline_kernel
def _measure(engine: Engine, near: Proximity) -> None:
    """Measure the bodies as they now are, and forget every gap."""
    for index in range(len(near.bodies)):
        body = near.bodies[index]
        boxes.fit(engine, near.shapes, index, near.geom_boxes, body.box)
        body.reach_m, body.travel_m = boxes.reach_m(body.box), 0.0
        la.copy(body.last_pos, engine.xpos[index])
        la.copy(body.last_mat, engine.xmat[index])
        for other in range(index + 1):
            until_m = -1.0 if _may_collide(engine, near, index, other) else math.inf
            near.apart_until_m[index, other] = near.apart_until_m[other, index] = until_m


@inline_kernel
def _hide_far_bodies(engine: Engine, near: Proximity) -> int:
    """Leave the model only the pairs that may touch, and return its `bvactive`."""
    for index in range(len(near.bodies)):
        body = near.bodies[index]
        body.own_type, body.own_affinity = near.body_contype[index], near.body_conaffinity[index]
        near.body_contype[index] = near.body_conaffinity[index] = 0
        if near.body_weldid[index]:
            _add_travel(body, engine.xpos[index], engine.xmat[index])
    _pair_near_bodies(engine, near)
    # Marking the boxes that were tested is for a viewer, and clears 29 KB each time.
    header = engine.header[0]
    own_bvactive, header.bvactive = header.bvactive, 0
    return int(own_bvactive)


@inline_kernel
def _reveal_bodies(engine: Engine, near: Proximity, own_bvactive: int) -> None:
    engine.header[0].bvactive = own_bvactive
    for index in range(len(near.bodies)):
        body = near.bodies[index]
        near.body_contype[index], near.body_conaffinity[index] = body.own_type, body.own_affinity


@inline_kernel
def _may_collide(engine: Engine, near: Proximity, a: int, b: int) -> bool:
    """Apply MuJoCo's rule: bodies that are welded together don't, nor a child with its parent."""
    weld, parent = near.body_weldid, near.body_parentid
    if weld[a] == weld[b] or not (near.shapes.body_geomnum[a] and near.shapes.body_geomnum[b]):
        return False
    if not (weld[a] and weld[b]) or engine.header[0].disableflags & PARENTS_COLLIDE:
        return True
    return weld[a] != weld[parent[weld[b]]] and weld[b] != weld[parent[weld[a]]]


@inline_kernel
def _add_travel(body: Struct, pos: np.ndarray, mat: np.ndarray) -> None:
    # A change of rotation moves a unit vector by at most its Frobenius norm over √2.
    turn = _distance(mat, body.last_mat) / math.sqrt(2)
    body.travel_m += _distance(pos, body.last_pos) + turn * body.reach_m
    la.copy(body.last_pos, pos)
    la.copy(body.last_mat, mat)


@inline_kernel
def _distance(a: np.ndarray, b: np.ndarray) -> float:
    squares = 0.0
    for index in range(len(a)):
        squares += (a[index] - b[index]) ** 2
    return math.sqrt(squares)


@inline_kernel
def _pair_near_bodies(engine: Engine, near: Proximity) -> None:
    """Give a body a bit of its own as its type, and each that it may touch that bit as affinity."""
    bodies, apart_until_m = near.bodies, near.apart_until_m
    for a in range(len(bodies)):
        if not bodies[a].own_type:
            continue
        for b in range(len(bodies)):
            travel_m = bodies[a].travel_m + bodies[b].travel_m
            if travel_m < apart_until_m[a, b] or not bodies[a].own_type & bodies[b].own_affinity:
                continue
            # Otherwise the gap was measured in this very place.
            if travel_m != apart_until_m[a, b]:
                gap_m = _gap_m(engine, near, a, b) - SLACK_M
                apart_until_m[a, b] = apart_until_m[b, a] = travel_m + max(gap_m, 0.0)
            if not travel_m < apart_until_m[a, b]:
                near.body_contype[a] = 1 << a % 31
                near.body_conaffinity[b] |= near.body_contype[a]


@inline_kernel
def _gap_m(engine: Engine, near: Proximity, a: int, b: int) -> float:
    """Return a distance that two bodies are apart at least, which is not positive if in doubt."""
    pose = boxes.relative_pose(engine, a, b)
    least_m = boxes.gap_m(near.bodies[a].box, near.bodies[b].box, pose)
    if least_m > SLACK_M:
        return least_m
    least_m = math.inf
    for geom in boxes.geoms_of(near.shapes, a):
        if boxes.gap_m(near.geom_boxes[geom], near.bodies[b].box, pose) < least_m:
            for other in boxes.geoms_of(near.shapes, b):
                gap_m = boxes.gap_m(near.geom_boxes[geom], near.geom_boxes[other], pose)
                if not gap_m > SLACK_M:
                    return 0.0
                least_m = min(least_m, gap_m)
    return least_m
