"""Turns the goal of a LIBERO environment into plain predicates, or says why it can't be checked."""

import math
import sys
from collections.abc import Collection, Iterator
from typing import Any

from libero_rig.errors import InputError, require_name
from libero_rig.tasks import description as task

UNBOUNDED = sys.float_info.max
# LIBERO's predicates, and how many names each takes.
ARITY = {"on": 2, "in": 2, "open": 1, "close": 1, "turnon": 1, "turnoff": 1, "up": 1}
# `Up` holds from this height above the floor.
UP_M = 1.0
_TESTS = {"open": "is_open", "close": "is_close", "turnon": "turn_on", "turnoff": "turn_off"}


def goal_of(env: Any, support: tuple[str, float]) -> list[task.Predicate]:
    """Return the goal's predicates. `support` is the table's body, or the room's, and its z."""
    stated = env.parsed_problem["goal_state"]
    if not stated:
        raise InputError("Its goal is empty. Give it a predicate, as in (And (On bowl_1 plate_1)).")
    return [predicate for words in stated for predicate in _predicates(env, words, support)]


def burners_of(env: Any) -> list[task.Burner]:
    """Return the flame of each stove, in the order of their sites in the model."""
    burners = []
    for stove in env.visualization_sites_list:
        site, _ = env.get_object(stove).object_properties["vis_site_names"]["burner"]
        burners.append(task.Burner(site, *_joint_predicates(env, "turnon", stove)))
    return sorted(burners, key=lambda burner: env.sim.model.site_name2id(burner.site))


def checked_predicate(
    words: Any, section: str, verbs: Collection[str], known: Collection[str]
) -> list[str]:
    """Return a predicate's verb and names, having checked that this section may hold them."""
    verb, *names = words if words and isinstance(words, list) else [words]
    if len(names) != ARITY[require_name(f"predicate in its {section}", verb, verbs)]:
        wanted = "one name" if ARITY[verb] == 1 else "two names"
        raise InputError(
            f"The predicate {verb} in its {section} has {len(names)}. Give it {wanted}."
        )
    return [verb, *(require_name(f"name in its {section}", name, known) for name in names)]


def _predicates(env: Any, words: Any, support: tuple[str, float]) -> Iterator[task.Predicate]:
    verb, subject, *targets = checked_predicate(words, "goal", ARITY, env.object_states_dict)
    if verb in _TESTS:
        yield from _joint_predicates(env, verb, subject)
    elif subject in env.object_sites_dict:
        raise InputError(f"Its goal moves the region {subject}. Name an object first.")
    elif verb == "up":
        yield task.Above(subject, support[0], UP_M - support[1])
    elif region := env.object_sites_dict.get(targets[0]):
        x, y, z = map(float, region.size)
        place = (subject, targets[0], (x, y, z), region.parent_name)
        yield task.OnRegion(*place) if verb == "on" else task.InRegion(*place)
    elif verb == "on":
        yield task.OnObject(subject, targets[0])
    else:
        raise InputError(
            f"LIBERO can't check that {subject} is in the object {targets[0]}. "
            "Name a region, as in basket_1_contain_region."
        )


def _joint_predicates(env: Any, verb: str, subject: str) -> list[task.JointWithin]:
    region = env.object_sites_dict.get(subject)
    owner = region.parent_name if region else subject
    thing, joints = env.get_object(owner), env.get_object(subject).joints
    articulation = getattr(thing, "object_properties", {}).get("articulation", {})
    span = articulation.get(f"default_{verb}_ranges")
    # A region has no knob, and a loose object's own joints include its free one.
    can_be_read = not verb.startswith("turn") if region else env.is_fixture(owner)
    if not (span and joints and can_be_read):
        raise InputError(
            f"LIBERO can't check ({verb} {subject}). Name a fixture that has such a joint, or the "
            "region of a drawer."
        )
    # Some doors open toward positive values, and others toward negative ones.
    test = getattr(thing, _TESTS[verb])
    if not test(UNBOUNDED):
        bounds = -UNBOUNDED, max(span)
    else:
        bounds = math.nextafter(min(span), -math.inf) if test(min(span)) else min(span), UNBOUNDED
    # A cabinet is open if any of its drawers is, and closed if all are.
    if verb in ("open", "turnon"):
        return [task.JointWithin(verb, owner, joints[0], *bounds, others=joints[1:])]
    return [task.JointWithin(verb, owner, joint, *bounds) for joint in joints]
