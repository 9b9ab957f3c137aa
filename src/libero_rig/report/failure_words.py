"""Causes and offsets as a reader sees them. Nothing is claimed beyond its interval."""

from collections.abc import Iterator

from libero_rig.analysis.failures import Breakdown, Mean
from libero_rig.analysis.misses import Miss
from libero_rig.analysis.phrases import signed
from libero_rig.report import words

# Each cause's title, and what it says that the policy does, in the order of an episode.
CAUSES = {
    "never_reached": ("never reached", "never gets to the object"),
    "blocked": ("blocked", "gets stuck against something on its way to the object"),
    "wrong_object": ("wrong object", "goes for the wrong object"),
    "missed_grasp": ("missed grasp", "gets to the object but fails to grasp it"),
    "partly_moved": ("partly moved", "moves the drawer, door or knob only part of the way"),
    "stalled": ("stalled", "lifts the object and then gets no further"),
    "dropped": ("dropped", "drops the object on the way"),
    "misplaced": ("misplaced", "puts the object down in the wrong place"),
    "undone": ("undone", "undoes a part of the goal that it had met"),
    "out_of_time": ("out of time", "is still on its way when time runs out"),
    "nan_action": ("NaN action", "gives an action that is not a number"),
    "diverged": ("diverged", "makes the simulation diverge"),
    "unexplained": ("unexplained", "fails in a way that has no name here"),
}
INCIDENTS = {
    "collision": "It collides with something",
    "wrong_object": "It takes a wrong object",
    "toppled": "It knocks an object over",
    "in_air": "It succeeds with the object still in the air",
}
# An incident is remarked on if it is shown to be commoner than with no fault by this much.
NOTABLE = 0.05
_STOPS = "the hand stops"
# For x, y and z, the negative direction and then the positive one.
_WRONG_WAYS = (
    ("too near the robot", "too far from the robot"),
    ("too far to the robot's right", "too far to the robot's left"),
    ("too low", "too high"),
)


def summary(found: Breakdown, where: str = "With no fault") -> str:
    """Say in a sentence or two how a condition's episodes fail, or nothing if that is not known."""
    if not found.explained:
        return ""
    noun = "failure" if found.explained == found.failures else "replayed failure"
    first, failures = found.causes[0], words.counted(found.explained, noun)
    count, does = f"{first.failures:,} of {failures}", CAUSES[first.cause][1]
    # A count is a fact, and "mostly" is a claim about episodes that didn't run too.
    if first.failures == found.explained:
        how = f"{where}, it {does} in {'all ' * (found.explained > 1)}{failures}."
    elif first.share.low > 0.5:
        how = f"{where}, it mostly {does} ({count})."
    elif first.failures > found.explained / 2:
        how = f"{where}, it {does} in {count}."
    else:
        how = f"{where}, its {failures} are mixed: {_tally(found)}."
    return " ".join([how, *_offset_sentences(found)])


def remarks(found: Breakdown) -> Iterator[str]:
    """Yield a sentence for each steady offset, and each incident that a fault is shown to add."""
    yield from _offset_sentences(found)
    for name, incident in found.incidents.items():
        if incident.against_nominal and incident.against_nominal.low > NOTABLE:
            share = words.percent(incident.mean.value)
            yield (
                f"{INCIDENTS[name]} in {share}% of {words.counted(found.episodes, 'episode')}, "
                f"which is {change(incident)} points against no fault."
            )


def change(mean: Mean | None) -> str:
    """Return a mean's difference from nominal in points, with its interval."""
    if not (gap := mean and mean.against_nominal):
        return ""
    return f"{signed(gap.value, 0)} ({signed(gap.low, 0)} to {signed(gap.high, 0)})"


def offsets(found: Breakdown) -> list[str]:
    """Return a clause for each offset that is shown to be steady."""
    clauses = {
        _STOPS: _steady(found.stop, is_grasp=True),
        "the fingers close": _steady(found.grasp, is_grasp=True),
        "it lets go": _steady(found.release, is_grasp=False),
    }
    return [f"{lead} {where}" for lead, where in clauses.items() if where]


def _offset_sentences(found: Breakdown) -> Iterator[str]:
    clauses = offsets(found)
    stop = [clauses.pop(0)] if clauses and clauses[0].startswith(_STOPS) else []
    if found.stop and (stop or 2 * found.stop.episodes > found.explained > 2):
        count = f"{found.stop.episodes:,} of {found.explained:,} failures"
        which = "each failure" if found.stop.episodes == found.failures else count
        clauses.insert(0, ", and ".join([f"in {which} the fingers stay open", *stop]))
    return (f"{clause[0].upper()}{clause[1:]}." for clause in clauses)


def _steady(miss: Miss | None, *, is_grasp: bool) -> str:
    """The parts of an offset that are shown to be steady, the largest first."""
    if miss is None:
        return ""
    parts = []
    for axis, at in sorted(miss.steady.items(), key=lambda pair: -abs(pair[1].value)):
        if way := _way(miss, is_grasp, axis, at.value > 0):
            low, high = sorted(abs(100 * limit) for limit in (at.low, at.high))
            parts.append(f"{abs(100 * at.value):.1f} cm {way} ({low:.1f} to {high:.1f})")
    return " and ".join(parts)


def _way(miss: Miss, is_grasp: bool, axis: int, is_positive: bool) -> str:
    if miss.against == "nominal":
        return _WRONG_WAYS[axis][is_positive]
    # A good grasp may be far off an object's middle, and a good release high over its target.
    if is_grasp:
        return "above the object's top" if axis == 2 and is_positive else ""
    return _WRONG_WAYS[axis][is_positive] if axis < 2 else ""


def _tally(found: Breakdown, most: int = 3) -> str:
    parts = [f"{count.failures:,} {CAUSES[count.cause][0]}" for count in found.causes[:most]]
    others = sum(count.failures for count in found.causes[most:])
    return ", ".join(parts + [f"{others:,} other"] * bool(others))
