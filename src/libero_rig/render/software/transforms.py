"""Takes parts and lights into the eye's frame. In NumPy, this would hold up the other threads."""

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel, unchecked_kernel
from libero_rig.render.software import layout
from libero_rig.render.software.layout import NO_PART, RenderPass
from libero_rig.sim import algebra as la

# Poses are rounded to this, far below a pixel, so that an object at rest is exactly unmoved.
POSE_GRID = 2.0**-24
UNTURNED = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))

# A rotation or a reflection, and then a shift.
Transform = tuple[la.Matrix, la.Triple]


@unchecked_kernel
def pose_for_eye(
    seen: RenderPass,
    lights: np.ndarray,
    bodies: np.ndarray,
    camera: np.ndarray,
    burner_lit: int,
    mirror: int,
) -> None:
    """Fill a pass's `poses`, `is_drawn` and `lights`, given the scene's own lights."""
    turn, eye = _rounded(camera)
    back = la.transpose(turn)
    to_eye = back, la.scale(la.transform(back, eye), -1.0)
    if mirror != NO_PART:
        part = seen.parts[mirror]
        to_eye = _compose(to_eye, _reflection(_in_world(part, bodies, eye), part.box[1, 2]))
    for index in range(len(lights)):
        seen.lights[index] = lights[index]
    # The first is the headlight.
    la.put(seen.lights[0].direction, 0, la.scale(back[2], -1.0))
    for light in seen.lights:
        la.put(light.direction, 0, la.transform(to_eye[0], la.triple(light.direction, 0)))
        la.put(light.position, 0, _moved(to_eye, la.triple(light.position, 0)))
    for index in range(len(seen.parts)):
        part, pose = seen.parts[index], seen.poses[index]
        rows, shift = _compose(to_eye, _in_world(part, bodies, eye))
        for row in range(3):
            la.put(pose[row], 0, rows[row])
            pose[row, 3] = shift[row]
        is_drawn = part.role != layout.TRANSPARENT
        if part.role == layout.BURNER:
            is_drawn, burner_lit = burner_lit & 1 == 1, burner_lit >> 1
        elif part.role == layout.SKY or part.role == layout.MIRROR:
            is_drawn = mirror == NO_PART
        seen.is_drawn[index] = is_drawn


@unchecked_kernel
def flag_moved(before: RenderPass, now: RenderPass, moved: np.ndarray) -> None:
    """Flag each part that may look otherwise in the second pass, as a mirror may if any does."""
    has_any = False
    for index in range(len(moved)):
        moved[index] = before.is_drawn[index] != now.is_drawn[index]
        for row in range(3):
            for column in range(4):
                moved[index] |= before.poses[index, row, column] != now.poses[index, row, column]
        has_any |= moved[index]
    # The occluder decides which packets of other parts are culled.
    uncovers = now.occluder != NO_PART and moved[now.occluder]
    for index in range(len(moved)):
        moved[index] |= uncovers or (has_any and now.parts[index].role == layout.MIRROR)


@inline_kernel
def _in_world(part: Struct, bodies: np.ndarray, eye: la.Triple) -> Transform:
    # The sky is about the eye, and unturned.
    body = (UNTURNED, eye) if part.role == layout.SKY else _rounded(bodies[part.body])
    own = part.pose
    rows = la.triple(own[0], 0), la.triple(own[1], 0), la.triple(own[2], 0)
    return _compose(body, (rows, (own[0, 3], own[1, 3], own[2, 3])))


@inline_kernel
def _reflection(box: Transform, top: float) -> Transform:
    normal = la.transpose(box[0])[2]
    rows = (
        la.subtract(UNTURNED[0], la.scale(normal, 2 * normal[0])),
        la.subtract(UNTURNED[1], la.scale(normal, 2 * normal[1])),
        la.subtract(UNTURNED[2], la.scale(normal, 2 * normal[2])),
    )
    return rows, la.scale(normal, 2 * (la.dot(normal, box[1]) + top))


@inline_kernel
def _compose(outer: Transform, inner: Transform) -> Transform:
    return la.multiply(outer[0], inner[0]), _moved(outer, inner[1])


@inline_kernel
def _moved(by: Transform, point: la.Triple) -> la.Triple:
    return la.add(la.transform(by[0], point), by[1])


@inline_kernel
def _rounded(pose: np.ndarray) -> Transform:
    return (_on_grid(pose, 3), _on_grid(pose, 6), _on_grid(pose, 9)), _on_grid(pose, 0)


@inline_kernel
def _on_grid(values: np.ndarray, at: int) -> la.Triple:
    x, y, z = la.scale(la.triple(values, at), 1 / POSE_GRID)
    return la.scale((np.rint(x), np.rint(y), np.rint(z)), POSE_GRID)
