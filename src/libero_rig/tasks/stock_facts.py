"""What a script can see of stock's environment beyond its scene, as plain data in the cache."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from libero_rig._support.builders import build_in_subprocesses, requested_items
from libero_rig._support.cache import cached_folder, ensure_folder, loaded_once, read_cached_json
from libero_rig.suites import TaskId
from libero_rig.tasks.sources import ensure_verified_sources

FOLDER = "facts-1"
Interval = tuple[float, float]


class AngleDraw(msgspec.Struct, frozen=True):
    """An angle about one axis, and where in a quaternion its half's cosine and sine go."""

    low_rad: float
    high_rad: float
    is_drawn: bool
    cosine_at: int
    sine_at: int


class PlacementRule(msgspec.Struct, frozen=True):
    """How one of LIBERO's samplers places one item."""

    item: str
    # The item's free joint. A fixture has none.
    joint: str | None
    # Ranges of x and of y about the origin, of which one pair is drawn.
    rectangles_m: list[tuple[Interval, Interval]]
    # In the world, or from the item named by `reference`, and then from its `site` too.
    origin_m: tuple[float, float, float]
    reference: str | None
    site: str | None
    turns: list[AngleDraw]
    multiplies_turns: bool
    own_quat: list[float] | None
    # Whether the cylinder that follows must miss those of the items before it.
    keeps_clear: bool
    radius_m: float
    bottom_m: float
    top_m: float


class JointDraw(msgspec.Struct, frozen=True):
    """The range in which a drawer, a door or a knob begins."""

    joints: list[str]
    low: float
    high: float


class StockFacts(msgspec.Struct, frozen=True):
    """One task's rules of placement, and the names and numbers that stock's environment shows."""

    placements: list[PlacementRule]
    joint_draws: list[JointDraw]
    finger_qpos: list[float]
    # The loose objects, in the order of their observations.
    objects: list[str]
    # For "instance" and for "class", the segmentation's value for each body.
    segments: dict[str, list[int]]
    # The values of plain attributes, by the object that has them.
    values: dict[str, dict[str, Any]]
    # Every attribute of those objects, so that one that we lack can be told from a wrong name.
    attributes: dict[str, list[str]]


def prepare_facts(tasks: Iterable[TaskId]) -> None:
    """Record the facts of those tasks that the cache lacks."""
    missing = [task for task in dict.fromkeys(tasks) if not facts_folder(*task).is_dir()]
    if missing:
        ensure_verified_sources()
        build_in_subprocesses(__name__, missing, "Reading LIBERO's samplers")


@loaded_once
def load_facts(suite: str, task: int) -> StockFacts:
    """Return a task's facts, which are recorded first if the cache lacks them."""
    prepare_facts([(suite, task)])
    return read_cached_json(facts_folder(suite, task) / "facts.json", StockFacts)


def facts_folder(suite: str, task: int) -> Path:
    """Return where a task's facts are cached, whether or not they are there yet."""
    # A read-only cache may be older than this folder, which mustn't stop a script.
    return cached_folder(FOLDER, f"{suite}-{task}")


def record_facts(suite: str, task: int, wrapper: Any = None) -> None:
    """Cache a task's facts, from stock's environment as it was built. For our own subprocesses."""
    ensure_folder(facts_folder(suite, task), partial(_write, suite, task, wrapper))


def _write(suite: str, task: int, wrapper: Any, folder: Path) -> None:
    from libero_rig.tasks.stock import StockTask

    wrapper = wrapper or StockTask(suite, task).make_env()
    env = wrapper.env
    robot, model = env.robots[0], env.sim.model
    owners = {"env": env, "sim": env.sim, "model": model, "data": env.sim.data, "robot": robot}
    owners |= {"controller": robot.controller, "stat": model.stat, "vis": model.vis}
    owners["map"] = model.vis.map
    named = ("problem_name", "domain_name", "language_instruction")
    facts = StockFacts(
        placements=list(_placements(env)),
        joint_draws=[
            JointDraw(list(env.get_object(draw.name).joints), *map(float, draw.joint_ranges))
            for draw in env.object_property_initializers
        ],
        finger_qpos=robot.gripper.init_qpos.tolist(),
        objects=[item.name for item in env.objects],
        segments={
            "instance": _segments(model, env.model.instances_to_ids),
            "class": _segments(model, env.model.classes_to_ids),
        },
        values={
            "wrapper": {name: getattr(wrapper, name) for name in named},
            "segmentation": {"instances": list(env.model.instances_to_ids)},
            "env": {
                n: getattr(env, n) for n in ("obj_of_interest", "obj_body_id", "parsed_problem")
            },
            "stat": {"extent": model.stat.extent},
            "map": {"znear": model.vis.map.znear, "zfar": model.vis.map.zfar},
        },
        attributes={key: [n for n in dir(owner) if n[:2] != "__"] for key, owner in owners.items()},
    )
    (folder / "facts.json").write_bytes(msgspec.json.encode(facts, enc_hook=lambda v: v.tolist()))


def _segments(model: Any, groups: dict[str, dict[str, list[int]]]) -> list[int]:
    segments = [0] * model.nbody
    for number, ids in enumerate(groups.values(), start=1):
        for geom in ids["geom"]:
            segments[model.geom_bodyid[geom]] = number
    return segments


def _placements(env: Any) -> Iterator[PlacementRule]:
    for group in (
        env.placement_initializer,
        env.conditional_placement_initializer,
        env.conditional_placement_on_objects_initializer,
    ):
        for name, sampler in group.samplers.items():
            yield _placement(env, sampler, group.sample_args[name] or {})


def _placement(env: Any, sampler: Any, arguments: dict[str, Any]) -> PlacementRule:
    (item,), kind = sampler.mujoco_objects, type(sampler).__name__
    is_inside, reference = kind == "InSiteRegionRandomSampler", arguments.get("reference")
    radius_m, bottom_m = float(item.horizontal_radius), float(item.bottom_offset[-1])
    margin_m = radius_m if sampler.ensure_object_boundary_in_range and not is_inside else 0.0
    x, y, z = (0, 0, 0) if reference else sampler.reference_pos
    if reference and not is_inside:
        z = env.get_object(reference).top_offset[-1]
    return PlacementRule(
        item=item.name,
        joint=None if env.is_fixture(item.name) else item.joints[-1],
        rectangles_m=[
            ((x0 + margin_m, x1 - margin_m), (y0 + margin_m, y1 - margin_m))
            for (x0, x1), (y0, y1) in zip(sampler.x_ranges, sampler.y_ranges, strict=True)
        ],
        origin_m=(x, y, sampler.z_offset + z - bottom_m),
        reference=reference,
        site=arguments.get("site_name"),
        turns=list(_turns(sampler, is_w_first=kind == "MultiRegionRandomSampler")),
        multiplies_turns=isinstance(sampler.rotation, dict),
        own_quat=list(item.init_quat) if hasattr(item, "init_quat") else None,
        keeps_clear=sampler.ensure_valid_placement,
        radius_m=radius_m,
        bottom_m=bottom_m,
        top_m=float(item.top_offset[-1]),
    )


def _turns(sampler: Any, is_w_first: bool) -> Iterator[AngleDraw]:
    """Only the fixtures' sampler puts w first, though MuJoCo reads every quaternion so."""
    rotation = sampler.rotation
    by_axis = rotation if isinstance(rotation, dict) else {sampler.rotation_axis: rotation}
    for axis, angles in by_axis.items():
        places = (0, 1 + "xyz".index(axis)) if is_w_first else (3, "xyz".index(axis))
        if angles is None:
            yield AngleDraw(0, 2 * math.pi, True, *places)
        elif isinstance(angles, tuple | list):
            yield AngleDraw(min(angles), max(angles), True, *places)
        else:
            yield AngleDraw(angles, angles, False, *places)


if __name__ == "__main__":
    for task_id in requested_items():
        record_facts(*task_id)
