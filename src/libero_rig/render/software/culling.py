"""Finding the nearest triangle at each sample, by way of the packets that might show."""

from typing import NamedTuple

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel, unchecked_kernel
from libero_rig._support.spinning import await_python, leave_python
from libero_rig.render.software import lanes, layout
from libero_rig.render.software.clipping import clip_near
from libero_rig.render.software.frustum import box_corners, box_in_view, spheres_in_view
from libero_rig.render.software.geometry import Corners, load_vectors, to_eye, unfold
from libero_rig.render.software.lanes import WIDTH, Lanes, mask
from libero_rig.render.software.layout import (
    CORNER_FLOATS,
    PACKET,
    Layer,
    Pinhole,
    RenderPass,
    Window,
)
from libero_rig.render.software.memory import append_flagged, load, prefetch, store_three
from libero_rig.render.software.occlusion import bound_hidden_space, is_in_sight
from libero_rig.render.software.raster import RasterTarget, clear, empty_bounds, fill_batch
from libero_rig.render.software.triangles import (
    BATCH_PACKETS,
    depth_plane,
    list_wanted,
    project_packet,
)
from libero_rig.sim.algebra import dot

# How far ahead, in packets, corners are fetched.
PREFETCHED = 8


class RasterScratch(NamedTuple):
    """The memory that rasterising works in."""

    # The numbers of one part's packets that may show.
    packets: np.ndarray
    # One `PROJECTED`.
    batch: np.ndarray
    # Blocks to fill, by `block_code`: room for a whole frame's, and twice QUEUED_BLOCKS more.
    queue: np.ndarray
    # See `bound_hidden_space`.
    hidden_space: np.ndarray


@unchecked_kernel
def rasterise(
    seen: RenderPass,
    window: Window,
    layer: Layer,
    near_clip: np.ndarray,
    far_clip: np.ndarray,
    scratch: RasterScratch,
) -> None:
    """Fill `layer` within `window` with what lies between two clips. An empty clip passes all."""
    leave_python()
    clear(layer, window, far_clip)
    bound_hidden_space(seen, scratch.hidden_space)
    target, batch, slots = RasterTarget(layer, near_clip), scratch.batch[0], PACKET
    for index in range(len(seen.parts)):
        part, pose = seen.parts[index], seen.poses[index]
        is_drawn = seen.is_drawn[index]
        if is_drawn and part.role == layout.SKY:
            # The sky comes last and is behind all else, so it is seldom seen.
            window = empty_bounds(layer, window)
            is_drawn = window.bottom < window.top
        pixels = unfold(window)
        if is_drawn and box_in_view(seen.lens, pixels, box_corners(part, pose)):
            listed = _list_showing(seen.lens, pixels, part, pose, scratch)
            for first in range(0, listed, BATCH_PACKETS):
                places = 0
                for at in range(first, min(first + BATCH_PACKETS, listed)):
                    _prefetch_corners(part.corners, scratch.packets[at + PREFETCHED])
                    packet = scratch.packets[at]
                    corners = _corners(pose, part.corners, packet, seen.is_mirrored)
                    # Twice, in case the near plane cuts it in two.
                    drawn = (slots + places) // PACKET
                    layer.packet[drawn] = layer.packet[drawn + 1] = packet
                    places = _add_packet(seen.lens, corners, batch, places)
                wanted = list_wanted(pixels, batch, places)
                fill_batch(target, batch, wanted, slots, scratch.queue)
                slots += places
        layer.part_end[index] = slots
    await_python()


@inline_kernel
def _add_packet(lens: Pinhole, corners: Corners, batch: Struct, places: int) -> int:
    """Add a packet to a batch that fills `places`, and return how many it fills now."""
    # From the corners before they are cut, since those after lie far outside the image.
    plane = depth_plane(lens, corners)
    store_three(batch.depth_plane, places, plane)
    store_three(batch.depth_plane, places + PACKET, plane)
    near = -lens.near_m
    a, b, c = corners
    hidden = lanes.ints(a[2] > near) + lanes.ints(b[2] > near) + lanes.ints(c[2] > near)
    is_cut = mask(hidden > 0) != 0
    # Cut ahead of the loop, or LLVM moves the work out of it and does it for every packet.
    pieces, rest = clip_near(near, corners, hidden == 1) if is_cut else (corners, corners)
    for piece in range(2 if is_cut else 1):
        project_packet(lens, pieces, batch, places)
        batch.may_show[places // PACKET] = mask(hidden < 3 if piece == 0 else hidden == 1)
        pieces, places = rest, places + PACKET
    return places


@inline_kernel
def _list_showing(
    lens: Pinhole, pixels: Window, part: Struct, pose: np.ndarray, scratch: RasterScratch
) -> int:
    """List the part's packets that may show, and return how many they are."""
    listed = 0
    for first in range(0, part.packets, PACKET):
        may_show = _may_show(lens, pixels, scratch.hidden_space, pose, part.bounds, first // PACKET)
        listed = append_flagged(scratch.packets, listed, first, mask(may_show))
    return listed


@inline_kernel
def _may_show(
    lens: Pinhole,
    pixels: Window,
    hidden_space: np.ndarray,
    pose: np.ndarray,
    bounds: int,
    group: int,
) -> Lanes:
    """Flag each packet whose sphere is in view and in sight, and whose normals may face the eye."""
    at = group * layout.BOUND_FLOATS
    centre, radius = load_vectors(bounds, at + layout.CENTRE), load(bounds, at + layout.RADIUS)
    axis, sine = load_vectors(bounds, at + layout.CONE_AXIS), load(bounds, at + layout.CONE_SINE)
    ray = centre[0] + _back(pose, 0), centre[1] + _back(pose, 1), centre[2] + _back(pose, 2)
    may_face = dot(ray, axis) < sine * lanes.sqrt(dot(ray, ray)) + radius
    centre = to_eye(pose, centre)
    in_view = spheres_in_view(lens, pixels, centre, radius)
    # The packets that pad a group have a negative radius.
    return may_face & (radius >= 0) & in_view & is_in_sight(hidden_space, centre, radius)


@inline_kernel
def _back(pose: np.ndarray, axis: int) -> float:
    """Return one coordinate of the eye's position in the part's frame, negated."""
    return pose[0, axis] * pose[0, 3] + pose[1, axis] * pose[1, 3] + pose[2, axis] * pose[2, 3]


@inline_kernel
def _prefetch_corners(address: int, packet: int) -> None:
    for at in range(0, CORNER_FLOATS, WIDTH):
        prefetch(address, packet * CORNER_FLOATS + at)


@inline_kernel
def _corners(pose: np.ndarray, address: int, packet: int, is_mirrored: bool) -> Corners:
    """Load a packet's corners in the eye's frame, anticlockwise from the front even if mirrored."""
    at, per_corner = packet * CORNER_FLOATS, CORNER_FLOATS // 3
    second, third = (2, 1) if is_mirrored else (1, 2)
    return (
        to_eye(pose, load_vectors(address, at)),
        to_eye(pose, load_vectors(address, at + second * per_corner)),
        to_eye(pose, load_vectors(address, at + third * per_corner)),
    )
