"""A task's goal and named parts, as plain data that is cached beside its scene."""

import msgspec

Size = tuple[float, float, float]


class _Condition(msgspec.Struct, frozen=True, tag=True):
    pass


class OnObject(_Condition, frozen=True):
    """`item` touches `base`, above it and within 3 cm of its centre."""

    item: str
    base: str


class OnRegion(_Condition, frozen=True):
    """`item` lies over the site `region`, and touches the region's `owner` if it has one."""

    item: str
    region: str
    half_size_m: Size
    owner: str | None


class InRegion(_Condition, frozen=True):
    """`item`'s origin is inside the site `region`."""

    item: str
    region: str
    half_size_m: Size
    owner: str | None


class JointWithin(_Condition, frozen=True):
    """A drawer, door or knob of `owner` is open, closed or on: lowest < position < highest."""

    verb: str
    owner: str
    joint: str
    lowest: float
    highest: float


Condition = OnObject | OnRegion | InRegion | JointWithin


class Item(msgspec.Struct, frozen=True):
    """An object or a fixture."""

    body: str
    contact_geoms: list[str]
    is_fixture: bool


class Burner(msgspec.Struct, frozen=True):
    """The site that is drawn while `lit` holds."""

    site: str
    lit: JointWithin


class Description(msgspec.Struct, frozen=True):
    goal: list[Condition]
    items: dict[str, Item]
    burner: Burner | None
    # The arm's seven joint angles after stock's reset, before a start is loaded.
    default_pose_rad: list[float]
    surface_height_m: float
