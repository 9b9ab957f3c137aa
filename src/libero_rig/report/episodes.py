"""Every episode, packed small for the page's view of tasks and failures."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from libero_rig.analysis.sizes import SIGNS
from libero_rig.analysis.verdicts import UNKNOWN, SizeVerdict
from libero_rig.conditions import Condition
from libero_rig.outcomes.builder import RUN
from libero_rig.outcomes.states import is_failure
from libero_rig.report import sentences, words
from libero_rig.report.advice import Advice
from libero_rig.report.audits import Audits
from libero_rig.report.view import View
from libero_rig.suites import DIRECTIONS, TaskId
from libero_rig.tasks.catalog import instruction_of


def episode_data(view: View, advice: Advice, audits: Audits) -> dict[str, Any]:
    """Return what the page's script reads. It finds an episode by its task and then its start."""
    evidence = view.verdicts.evidence
    places = np.argwhere(evidence.tasks).tolist()
    tasks = [(view.suites[suite], task) for suite, task in places]
    asked = np.any([states.any((0, 1)) for states in evidence.states.values()], 0)
    starts = int(np.flatnonzero(asked).max(initial=0)) + 1
    conditions = {}
    for condition, states in evidence.states.items():
        if (own := states[evidence.tasks, :starts]).any():
            conditions[f"{condition.axis}.{condition.level}"] = {
                "axis": condition.axis,
                "level": condition.level,
                "variant": condition.variant and shlex.quote(condition.variant),
                # One digit an episode, its `State`.
                "states": (own + ord("0")).tobytes().decode(),
                "folders": _folders(view, advice, condition, own),
            }
    choices = list(_choices(view, advice))
    return {
        "starts": starts,
        "tasks": [
            {
                "suite": suite,
                "suiteTitle": words.title(suite),
                "task": task,
                "instruction": instruction_of(suite, task),
            }
            for suite, task in tasks
        ],
        "audited": {} if view.rig else _audited(audits, tasks, starts),
        "conditions": conditions,
        "choices": choices,
        "first": next((size.key for size in view.worst or view.sizes), ""),
    }


def _choices(view: View, advice: Advice) -> Iterator[dict[str, Any]]:
    """The entries of the menu: no fault, and each size of each fault."""
    if view.verdicts.evidence.nominal.any():
        yield {"key": "nominal.0", "title": "No fault", "parity": None}
    for axis, sides in view.faults.items():
        sizes = [size for own in sides.values() for size in own]
        yield from (_choice(view, advice, size) for size in sizes)
        for level in sorted({size.level for size in sizes if size.side in SIGNS}):
            both = words.size(view.outcomes.ladders, axis, level)
            title = f"{words.title(axis)}, {both} (level {level}, both signs)"
            yield {"key": f"{axis}.{level}", "title": title, "parity": None}


def _choice(view: View, advice: Advice, size: SizeVerdict) -> dict[str, Any]:
    title = f"{view.title(size.axis)}, {size.size} (level {size.level})"
    episodes = words.counted(size.episodes, "episode")
    said = f"{size.verdict.capitalize()}: {size.successes:,} of {episodes} succeeded"
    if kept := size.kept:
        limits = f"{100 * kept.low:.0f}% " + (
            f"to {100 * kept.high:.0f}%" if np.isfinite(kept.high) else "or more"
        )
        said += f", which keeps {limits} of the success with no fault (95% interval)"
    said, run = said + ".", view.forecast.by_size.get(size.key)
    if run:
        said += f" {advice.offer(run)}"
    elif size.verdict == UNKNOWN and kept and not view.is_miswired:
        said += f" {advice.without_a_run()}"
    return {
        "key": size.key,
        "title": sentences.rig_condition(view, size) if view.rig else title,
        "parity": size.parity,
        "verdict": said,
        "command": advice.command(run) if run else "",
    }


def _audited(audits: Audits, tasks: list[TaskId], starts: int) -> dict[str, dict[str, list[int]]]:
    """The places of the episodes that an audit flags, by condition and finding."""
    flagged = [
        ("blind" if loss.blind else "lost", *loss.cell, loss.start) for loss in audits.losses
    ]
    flagged += [
        ("unproven", *trial.cell, start)
        for trial in audits.unproven
        for start in range(trial.direction, starts, len(DIRECTIONS))
    ]
    rows = {task: row for row, task in enumerate(tasks)}
    places: dict[str, dict[str, list[int]]] = {}
    for finding, suite, task, axis, level, start in flagged:
        if start < starts and (suite, task) in rows:
            place = rows[suite, task] * starts + start
            places.setdefault(f"{axis}.{level}", {}).setdefault(finding, []).append(place)
    return places


def _folders(
    view: View, advice: Advice, condition: Condition, states: np.ndarray
) -> str | dict[int, str]:
    """The run folder of the failures, or, if they have several, of each by its place."""
    outcomes = view.outcomes
    if condition.variant or outcomes.origins is None:
        return shlex.quote(str(advice.folders[0].path)) if advice.folders else ""
    paths = [shlex.quote(source.path) * (source.kind == RUN) for source in outcomes.sources]
    suites, tasks = np.nonzero(view.verdicts.evidence.tasks)
    suites = np.array([outcomes.suites.index(suite) for suite in view.suites])[suites]
    own = outcomes.origins[
        outcomes.policies.index(view.policy), outcomes.axes.index(condition.axis)
    ]
    places = np.flatnonzero(is_failure(states))
    sources = own[condition.level, suites, tasks, : states.shape[1]].ravel()[places].tolist()
    if len(set(sources)) > 1:
        return {
            place: paths[source] for place, source in zip(places.tolist(), sources, strict=True)
        }
    return paths[sources[0]] if sources else ""
