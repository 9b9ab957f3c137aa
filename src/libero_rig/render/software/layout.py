"""The data that baking writes and the kernels read."""

from typing import NamedTuple

import numpy as np

# Triangles are stored and culled in packets of this many, and packets in groups of as many.
PACKET = 16

# Records that vector code reads are flat runs of float32, whose fields are named here.
# A mesh has a row for each triangle. Each field holds three floats for each of the three corners.
POSITIONS, NORMALS, TEXCOORDS, ROW_FLOATS = slice(0, 9), slice(9, 18), slice(18, 27), 32
# Lighting makes a row of the same length for each triangle that shows, and keeps TEXCOORDS. The
# second and third planes over the first give those corners' weights at a pixel. TEXTURED_PART is
# the part's number, or −1 if it has no texture.
WEIGHT_PLANES, COLOURS, TEXTURED_PART = slice(0, 9), slice(9, 18), 27
# A packet's POSITIONS are stored again, with its sixteen triangles' values side by side.
CORNER_FLOATS = POSITIONS.stop * PACKET
# So are a group's bounds: where each packet's sphere and its cone of normals begin.
CENTRE, RADIUS, CONE_AXIS, CONE_SINE, BOUND_FLOATS = (PACKET * at for at in (0, 3, 4, 7, 8))

SAMPLES = 4
# Buffers are folded: each of their rows holds two rows of the image, as square blocks of pixels.
# A block's samples fill one `Lanes`, and a triangle touches fewer squares than it would strips.
BLOCK_SIDE, BLOCK = 2, 4
# As far as a `block_code` reaches.
MAX_SIDE_PX = 4096
MAX_MIP_LEVELS = 16
# The largest scene has 400,000 triangles, and the near plane can cut each in two. Only the
# pages that a frame touches are ever resident.
MAX_SLOTS = 2**20
MAX_PACKETS = MAX_SLOTS // PACKET
MAX_PARTS = 256
NO_PART = -1

# How a part takes part in a frame.
OPAQUE, MIRROR, TRANSPARENT, BURNER, SKY = range(5)

# One drawn geom, with its pose on its body as a 4 × 4 transform.
PART = np.dtype(
    [
        ("role", "i8"),
        ("body", "i8"),
        ("pose", "f8", (4, 4)),
        # The lowest and the highest corner of its bounding box.
        ("box", "f8", (2, 3)),
        ("colour", "f8", 3),
        ("alpha", "f8"),
        ("emission", "f8"),
        ("specular", "f8"),
        ("shininess", "f8"),
        ("reflectance", "f8"),
        ("packets", "i8"),
        # Addresses, set when the files are mapped. `texture` is 0 for none.
        ("bounds", "i8"),
        ("corners", "i8"),
        ("rows", "i8"),
        ("texture", "i8"),
        ("is_cube", "i8"),
        ("texture_size", "i8", 2),
        # Each mip level's offset in bytes. A level is RGB, with a border of one texel.
        ("level_offsets", "i4", MAX_MIP_LEVELS),
    ]
)

# All of LIBERO's lights are white and unattenuated, and cast no shadows.
LIGHT = np.dtype(
    [
        ("is_spot", "i8"),
        ("position", "f8", 3),
        ("direction", "f8", 3),
        ("ambient", "f8"),
        ("diffuse", "f8"),
        ("specular", "f8"),
        ("cos_cutoff", "f8"),
        ("exponent", "f8"),
    ]
)


class Window(NamedTuple):
    """A rectangle of a folded buffer, without `right` and `top`. Its columns come in sixteens."""

    left: int
    bottom: int
    right: int
    top: int

    @property
    def is_empty(self) -> bool:
        """Return whether the rectangle holds no pixel."""
        return self.left >= self.right or self.bottom >= self.top

    def union(self, other: "Window") -> "Window":
        """Return the smallest rectangle that holds both."""
        if self.is_empty or other.is_empty:
            return other if self.is_empty else self
        lows, highs = map(min, self[:2], other[:2]), map(max, self[2:], other[2:])
        return Window(*lows, *highs)


class Pinhole(NamedTuple):
    """A pinhole camera that looks along −z: a point lands on pixel focal · (x, y) / −z + centre."""

    focal_px: float
    centre_x_px: float
    centre_y_px: float
    near_m: float


class RenderPass(NamedTuple):
    """The parts and lights to draw in one pass, as the camera or its mirror image sees them."""

    parts: np.ndarray
    # For each part, its pose in the eye's frame, and whether to draw it.
    poses: np.ndarray
    is_drawn: np.ndarray
    # In the eye's frame.
    lights: np.ndarray
    lens: Pinhole
    is_mirrored: bool
    # Scales the parts' colours, as a mirror does.
    tint: float
    # The part whose top hides what is under it, whether or not this pass draws it; or NO_PART.
    occluder: int


class Layer(NamedTuple):
    """Holds the nearest triangle at each sample, indexed by row, column and sample."""

    # One over the distance along the eye's axis; 0 is infinitely far.
    inverse_depth: np.ndarray
    # Packets are numbered as they are drawn, from 1, and each has sixteen slots. Slot 0 is nothing.
    slot: np.ndarray
    # For each packet as drawn, its number in its part; for each part, the first slot after it.
    packet: np.ndarray
    part_end: np.ndarray
