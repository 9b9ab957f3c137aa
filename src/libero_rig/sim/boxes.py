"""Boxes that hold a body's geoms, along the axes of the body, and the gap between two of them.

A box is six numbers: its centre, and then its half sizes.
"""

import math
from typing import NamedTuple

import numpy as np

from libero_rig._support.compiled import inline_kernel
from libero_rig._support.physics import mujoco
from libero_rig.sim import algebra as la
from libero_rig.sim import engine as mj
from libero_rig.sim.engine import Engine

PLANE, CYLINDER, BOX, MESH = (
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}")) for name in ("PLANE", "CYLINDER", "BOX", "MESH")
)
# Stands for no end, and still leaves the face of a plane exact to 1e-7 m.
FAR_M = 1e8
# A geom's axes in its body's frame are worked out from both their poses, and vary by less.
ROUNDING = 1e-12
# A mesh's lowest and highest corners, with the vertices and the axes that it was fitted to.
MESH_FIT = np.dtype([("corners", "f8", 6), ("checksum", "i8"), ("axes", "f8", 9)])

# One body's origin and axes, in the frame of another.
Pose = tuple[la.Triple, la.Matrix]


class Shapes(NamedTuple):
    """The model's arrays of these names, which say where each geom is and what it fills."""

    body_geomadr: np.ndarray
    body_geomnum: np.ndarray
    geom_type: np.ndarray
    geom_size: np.ndarray
    geom_pos: np.ndarray
    geom_quat: np.ndarray
    geom_sameframe: np.ndarray
    geom_margin: np.ndarray
    geom_dataid: np.ndarray
    mesh_vertadr: np.ndarray
    mesh_vertnum: np.ndarray
    mesh_vert: np.ndarray
    # Not the model's own names: the bits of `mesh_vert`, and a `MESH_FIT` for each geom.
    mesh_words: np.ndarray
    mesh_fits: np.ndarray


def shapes_of(model: mujoco.MjModel) -> Shapes:
    """Return views of a model's shapes."""
    words, fits = model.mesh_vert.reshape(-1).view("i4"), np.zeros(model.ngeom, MESH_FIT)
    return Shapes(**mj.arrays_of(model, Shapes), mesh_words=words, mesh_fits=fits)


@inline_kernel
def geoms_of(shapes: Shapes, body: int) -> range:
    """Return the indices of a body's geoms."""
    return range(shapes.body_geomadr[body], shapes.body_geomadr[body] + shapes.body_geomnum[body])


@inline_kernel
def place_geoms(engine: Engine, shapes: Shapes, body: int) -> None:
    """Work out where a body's geoms are in the world, as mj_kinematics does for all."""
    for geom in geoms_of(shapes, body):
        mj.local2Global(
            engine.data,
            engine.geom_xpos[geom].ctypes.data,
            engine.geom_xmat[geom].ctypes.data,
            shapes.geom_pos[geom].ctypes.data,
            shapes.geom_quat[geom].ctypes.data,
            body,
            shapes.geom_sameframe[geom],
        )


@inline_kernel
def fit(
    engine: Engine, shapes: Shapes, body: int, geom_boxes: np.ndarray, body_box: np.ndarray
) -> None:
    """Fit a box to each of a body's geoms, with its margin, and one to them all.

    It reads the poses in the data, since MuJoCo ignores `geom_pos` where `geom_sameframe` says so.
    """
    low, high = (FAR_M, FAR_M, FAR_M), (-FAR_M, -FAR_M, -FAR_M)
    for geom in geoms_of(shapes, body):
        origin, axes = _seen_from(engine, body, engine.geom_xpos[geom], engine.geom_xmat[geom])
        own_low, own_high = _corners(shapes, geom, axes)
        margin_m = max(shapes.geom_margin[geom], engine.header[0].o_margin, 0.0)
        own_low = la.subtract(la.add(origin, own_low), (margin_m, margin_m, margin_m))
        own_high = la.add(la.add(origin, own_high), (margin_m, margin_m, margin_m))
        _put_box(geom_boxes[geom], own_low, own_high)
        low, high = _least(low, own_low), _most(high, own_high)
    _put_box(body_box, low, high)


@inline_kernel
def reach_m(box: np.ndarray) -> float:
    """Return how far a box's furthest corner is from the origin."""
    corner = la.add(_absolute(la.triple(box, 0)), la.triple(box, 3))
    return math.sqrt(la.dot(corner, corner))


@inline_kernel
def relative_pose(engine: Engine, a: int, b: int) -> Pose:
    """Return the pose of body `b` in the frame of body `a`."""
    return _seen_from(engine, a, engine.xpos[b], engine.xmat[b])


@inline_kernel
def gap_m(a: np.ndarray, b: np.ndarray, pose: Pose) -> float:
    """Return the widest gap along any axis of two boxes, where `pose` is that of b's body."""
    origin, axes = pose
    half_a, half_b, back = la.triple(a, 3), la.triple(b, 3), la.transpose(axes)
    offset = la.subtract(la.add(origin, la.transform(axes, la.triple(b, 0))), la.triple(a, 0))
    along_a = la.subtract(_absolute(offset), la.add(half_a, _spread(axes, half_b)))
    offset = la.transform(back, offset)
    along_b = la.subtract(_absolute(offset), la.add(half_b, _spread(back, half_a)))
    return max(_most(along_a, along_b))


@inline_kernel
def _seen_from(engine: Engine, body: int, pos: np.ndarray, mat: np.ndarray) -> Pose:
    back = la.transpose(la.matrix(engine.xmat[body]))
    offset = la.subtract(la.triple(pos, 0), la.triple(engine.xpos[body], 0))
    return la.transform(back, offset), la.multiply(back, la.matrix(mat))


@inline_kernel
def _corners(shapes: Shapes, geom: int, axes: la.Matrix) -> tuple[la.Triple, la.Triple]:
    """Return how far a geom with these axes reaches from its origin, downward and upward."""
    kind = shapes.geom_type[geom]
    half, centre = la.triple(shapes.geom_size[geom], 0), (0.0, 0.0, 0.0)
    if kind == MESH:
        return _mesh_corners(shapes, geom, axes)
    if kind == PLANE:
        half, centre = (FAR_M, FAR_M, FAR_M), la.transform(axes, (0.0, 0.0, -FAR_M))
    elif kind == CYLINDER:
        half = (half[0], half[0], half[1])
    elif kind != BOX:
        # A sphere, capsule or ellipsoid reaches no further than the sum of its sizes.
        half = (sum(half), sum(half), sum(half))
    return la.subtract(centre, _spread(axes, half)), la.add(centre, _spread(axes, half))


@inline_kernel
def _mesh_corners(shapes: Shapes, geom: int, axes: la.Matrix) -> tuple[la.Triple, la.Triple]:
    """A mesh has up to thousands of vertices, so it is fitted again only after an edit."""
    kept, mesh = shapes.mesh_fits[geom], shapes.geom_dataid[geom]
    first, count = shapes.mesh_vertadr[mesh], shapes.mesh_vertnum[mesh]
    checksum = _checksum(shapes.mesh_words[3 * first : 3 * (first + count)])
    if checksum != kept.checksum or not _is_turned_alike(axes, la.matrix(kept.axes)):
        low, high = (FAR_M, FAR_M, FAR_M), (-FAR_M, -FAR_M, -FAR_M)
        for vertex in range(first, first + count):
            point = la.transform(axes, la.triple(shapes.mesh_vert[vertex], 0))
            low, high = _least(low, point), _most(high, point)
        la.put(kept.corners, 0, low)
        la.put(kept.corners, 3, high)
        kept.checksum = checksum
        for row in range(3):
            la.put(kept.axes, 3 * row, axes[row])
    return la.triple(kept.corners, 0), la.triple(kept.corners, 3)


@inline_kernel
def _checksum(words: np.ndarray) -> int:
    total = 0
    for index in range(len(words)):
        total += words[index] * np.int32(index + 1)
    return total


@inline_kernel
def _is_turned_alike(a: la.Matrix, b: la.Matrix) -> bool:
    squares = 0.0
    for row in range(3):
        change = la.subtract(a[row], b[row])
        squares += la.dot(change, change)
    return squares < ROUNDING**2


@inline_kernel
def _put_box(box: np.ndarray, low: la.Triple, high: la.Triple) -> None:
    la.put(box, 0, la.scale(la.add(low, high), 0.5))
    la.put(box, 3, la.scale(la.subtract(high, low), 0.5))


@inline_kernel
def _spread(axes: la.Matrix, half: la.Triple) -> la.Triple:
    """Return the half sizes of the upright box that holds a turned one."""
    return la.transform((_absolute(axes[0]), _absolute(axes[1]), _absolute(axes[2])), half)


@inline_kernel
def _absolute(v: la.Triple) -> la.Triple:
    return abs(v[0]), abs(v[1]), abs(v[2])


@inline_kernel
def _least(a: la.Triple, b: la.Triple) -> la.Triple:
    return min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2])


@inline_kernel
def _most(a: la.Triple, b: la.Triple) -> la.Triple:
    return max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2])
