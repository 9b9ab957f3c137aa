"""Checks a user's BDDL file for the slips that LIBERO would crash on, or pass over in silence."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from libero_rig.errors import InputError, require_name
from libero_rig.tasks.bddl import regions_in
from libero_rig.tasks.goals import ARITY, checked_predicate
from libero_rig.tasks.stock import import_libero

# The predicates that an `:init` may state.
INITIAL = [verb for verb in ARITY if verb != "up"]
REGION_KEYS = (":target", ":ranges", ":yaw_rotation", ":rgba")


def check_problem(file: Path) -> None:
    """Raise `InputError` for a region, a type, a name or an initial state that can't be used."""
    for region in regions_in(file):
        _check_region(region)
    envs = import_libero().envs
    problem = envs.bddl_utils.robosuite_parse_problem(str(file))
    (surface,) = envs.regions.REGION_SAMPLERS[problem["problem_name"]]
    types = sorted(envs.objects.OBJECTS_DICT.keys() - {"target_zone"})
    names: Counter[str] = Counter()
    for section, known in (("fixtures", [surface, *types]), ("objects", types)):
        for kind, instances in problem[section].items():
            require_name(f"type of {section}", kind, known)
            names.update(instances)
    for name, count in names.items():
        if count > 1:
            raise InputError(f"It names {name!r:.80} twice. Give each thing its own name.")
    # LIBERO's own files declare regions of things that they lack, and never use those.
    regions = [name for name, region in problem["regions"].items() if region["target"] in names]
    initial = [
        checked_predicate(words, ":init", INITIAL, [*names, *regions])
        for words in problem["initial_state"]
    ]
    placed = {subject for verb, subject, *_ in initial if verb in ("on", "in")}
    in_goal = {str(word) for words in problem["goal_state"] for word in words}
    for name in names:
        if name in in_goal - placed and name not in problem["fixtures"].get(surface, ()):
            raise InputError(f"Its :init doesn't place {name}. Add (On {name} REGION) there.")


def _check_region(region: Any) -> None:
    match region:
        case [str(name), *parts] if all(isinstance(p, list) and len(p) > 1 for p in parts):
            keys = [require_name(f"key of the region {name}", p[0], REGION_KEYS) for p in parts]
        case _:
            raise InputError(
                "A region is not as in (NAME (:target TABLE) (:ranges ((0 0 0.1 0.1)))). Mend it."
            )
    if ":target" not in keys:
        raise InputError(f"The region {name} has no :target. Name what it lies on.")
    for key, ranges, *_ in parts:
        if key == ":ranges" and not all(map(_is_rectangle, ranges)):
            raise InputError(
                f"The region {name} has a wrong range. Give four numbers: the lowest x and y, "
                "and then the highest, as in (:ranges ((0 0 0.1 0.1)))."
            )


def _is_rectangle(words: Any) -> bool:
    try:
        x_from, y_from, x_to, y_to = map(float, words)
    except (TypeError, ValueError):
        return False
    return 0 <= x_to - x_from < math.inf and 0 <= y_to - y_from < math.inf
