"""From a run to what its policy should practise: the faults that broke it, on the tasks it ran."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from libero_rig.analysis.sizes import ladder_sizes
from libero_rig.analysis.verdicts import BREAKS, SizeVerdict, Verdicts, judge
from libero_rig.errors import InputError
from libero_rig.faults import Ladders
from libero_rig.learning.rigs import AimedFault
from libero_rig.outcomes import Outcomes
from libero_rig.suites import LEVELS, TaskId, is_file_suite


class Aim(NamedTuple):
    """What broke one policy."""

    tasks: list[TaskId]
    targets: list[AimedFault]


def aim_at(outcomes: Outcomes, axes: Sequence[str] = ()) -> Aim:
    """Return the faults whose verdict is that they break the policy, of `axes` if any are given.

    Each side of a fault is one target. Its sizes run from the last level before the first that
    breaks, up to the harshest that does.
    """
    if len(outcomes.policies) != 1:
        raise InputError(f"`aim` holds {len(outcomes.policies)} policies. Give the run of one.")
    verdicts = judge(outcomes)
    broken: dict[tuple[str, str], set[int]] = {}
    for size in _breaking(verdicts):
        if size.rig is None and (size.axis in axes or not axes):
            broken.setdefault((size.axis, size.side), set()).add(size.level)
    if not broken:
        raise InputError(_why_none(verdicts, axes))
    tasks = [
        (found.evidence.suites[suite], int(task))
        for found in verdicts
        for suite, task in np.argwhere(found.evidence.tasks)
    ]
    return Aim(
        [task for task in dict.fromkeys(tasks) if not is_file_suite(task[0])],
        [_target(outcomes.ladders, *side, levels) for side, levels in sorted(broken.items())],
    )


def _breaking(verdicts: Sequence[Verdicts]) -> list[SizeVerdict]:
    return [size for found in verdicts for size in found.sizes if size.verdict == BREAKS]


def _target(ladders: Ladders, axis: str, side: str, broken: set[int]) -> AimedFault:
    kind = ladders.faults[axis]
    sizes = [size for size in ladder_sizes(axis, list(LEVELS), ladders) if size.side == side]
    places = [place for place, size in enumerate(sizes) if size.level in broken]
    faults = [kind(), *(ladders.fault(axis, size.level, size.parity or 0) for size in sizes)]
    rungs = faults[places[0] : places[-1] + 2]
    values = {field: [getattr(fault, field) for fault in rungs] for field in kind.limits}
    return AimedFault(kind, values, sizes[places[-1]].parity)


def _why_none(verdicts: Sequence[Verdicts], axes: Sequence[str]) -> str:
    breaking = _breaking(verdicts)
    if others := sorted({size.axis for size in breaking if size.rig is None}):
        return (
            f"That run doesn't show {' or '.join(axes)} to break the policy. "
            f"Give {' or '.join(others)} as `axis`, or leave that out."
        )
    if breaking:
        return f"That policy broke only on the rig {breaking[0].rig}. Give that file as `rig`."
    if any(found.is_miswired for found in verdicts):
        return "That policy fails even with no fault. Leave out `aim`, to collect on a sound rig."
    return (
        "No fault is shown to break that policy. Run more of its episodes, or leave out `aim` and "
        "choose faults with `axis`."
    )
