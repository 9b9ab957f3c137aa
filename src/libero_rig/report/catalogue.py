"""The faults that can be run, as text: their keys, units, levels and limits."""

import dataclasses
import inspect
import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from libero_rig._support.text import printable
from libero_rig.errors import require_name
from libero_rig.faults import Fault, Ladders
from libero_rig.faults.base import TIMING, is_built_in
from libero_rig.faults.plugins import known_faults
from libero_rig.suites import LEVELS, SCENE_CAMERA, WRIST_CAMERA

WIDTH = 100
_VARIES = "Without it, the direction changes from one initial state to the next."


def fault_list(ladders: Ladders) -> str:
    """Return a line for each size of each fault, with its value at each level."""
    kinds, groups = _kinds(ladders), dict[str, list[str]]()
    width = max(map(len, kinds))
    for axis, kind in kinds.items():
        title = "Faults in the benchmark's score" if kind.scored else "Faults that run when named"
        for index, name in enumerate(kind.limits):
            levels = _levels(kind, name, ladders) or "  in rig files only"
            line = f"  {'' if index else axis:{width}}  {name:8}{levels}"
            groups.setdefault(title, []).append(printable(line))
    heads = "".join(f"{f'L{level}':>7}" for level in LEVELS)
    header = f"  {'axis':{width}}  {'unit':8}{heads}"
    parts = ["\n".join([f"{title}:", header, *lines]) for title, lines in groups.items()]
    return "\n\n".join(
        [*parts, "`libero-rig faults AXIS` explains one, as a table for a rig file."]
    )


def fault_details(axis: str, ladders: Ladders) -> str:
    """Return a fault's table for a rig file, with comments on what it does and on every key."""
    kinds = _kinds(ladders)
    kind = kinds[require_name("axis", axis, kinds)]
    lines = [f"[{axis}]", *_comment(" ".join((inspect.getdoc(kind) or "").split()))]
    for name, (lowest, highest) in kind.limits.items():
        nominal, levels = getattr(kind, name, 0), _levels(kind, name, ladders).split()
        note = f"{lowest:g} to {highest:g}, and {nominal:g} with no fault."
        note += f" Levels 1 to 5 are {', '.join(levels)}." * bool(levels)
        middling = levels[len(levels) // 2].lstrip("±") if levels else f"{nominal:g}"
        lines.append(f"{name} = {middling}  # {note}")
    lines += [f"# {example}  # {meaning}" for example, meaning in _optional_keys(kind)]
    if kind.constant_because:
        lines += _comment(
            f"It can't begin or grow in mid-episode, because {kind.constant_because}."
        )
    return "\n".join(map(printable, lines))


def _optional_keys(kind: type[Fault]) -> Iterator[tuple[str, str]]:
    """Yield each with an example of its value, and what it is for."""
    for field in dataclasses.fields(kind):
        if field.name == "camera":
            yield f'camera = "{SCENE_CAMERA}"', f'Or "{WRIST_CAMERA}". Without it, both.'
        elif field.name not in (*kind.limits, *TIMING):
            varies = field.name in kind.directions[0]
            example = json.dumps(getattr(kind(), field.name), default=str)
            yield f"{field.name} = {example}", _VARIES if varies else "This is the default."
    if kind.signed:
        yield 'sign = "+"', 'Or "-". ' + ("Without it, as written." if kind.as_written else _VARIES)
    if not kind.constant_because:
        yield "from_s = 1.0", "When it begins."
        yield "over_s = 0.5", "How long it takes to grow."


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent="# ", subsequent_indent="# ")


def _kinds(ladders: Ladders) -> Mapping[str, type[Fault]]:
    own = {axis: kind for axis, kind in ladders.faults.items() if not is_built_in(kind)}
    kinds = known_faults() | own
    return {axis: kinds[axis] for axis in (*ladders.table, *kinds)}


def _levels(kind: type[Fault], name: str, ladders: Ladders) -> str:
    ladder: Mapping[str, Sequence[float]] = ladders.table.get(kind.axis, kind.ladder)
    return "".join(f" {'±' * kind.signed + f'{value:g}':>6}" for value in ladder.get(name, ()))
