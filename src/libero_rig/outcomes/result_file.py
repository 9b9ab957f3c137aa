"""Adds another harness's JSON result file to the episode table, with what it leaves unsaid."""

import json
from pathlib import Path

import msgspec

from libero_rig._support.text import listing, one_line
from libero_rig.errors import InputError
from libero_rig.faults import load_ladders
from libero_rig.outcomes.builder import TABLE, Note, Source, TableBuilder
from libero_rig.outcomes.harnesses import Evaluation, read_lerobot, read_vla_eval
from libero_rig.outcomes.layout import TableLayout, column_name
from libero_rig.outcomes.spelling import identifier, policy_name, whole_number
from libero_rig.outcomes.terms import ANY, plain
from libero_rig.suites import KNOWN_SUITES, NOMINAL, NOMINAL_HZ, Suite

# vla-eval keeps a traceback for each error, and 4,500 of those take 20 MB.
MAX_FILE_BYTES = 32 * 2**20
STARTS = len(Suite.starts)


def is_result_file(path: Path) -> bool:
    """Return whether a file is JSON, and so no table. A pipe can't be looked at, and is a table."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1024).removeprefix(b"\xef\xbb\xbf").lstrip()
    return start.startswith(b"{") or path.suffix.lower() == ".json"


def add_result_file(builder: TableBuilder, path: Path, layout: TableLayout, policy: str) -> None:
    """Add the episodes of a file that lerobot or vla-eval wrote, under this name."""
    found, policy = _read(path), policy_name(policy)
    axis, level = _condition(found, layout)
    if found.has_own_ladders and builder.pooling.assumed.digest == load_ladders().digest:
        raise InputError("It ran with ladders of its own. Name their file with `ladders`.")
    kept = [episode for episode in found.episodes if episode[1] < STARTS]
    for task, count in found.planned.items():
        builder.plan(policy, (*task, axis, level), list(range(min(count, STARTS))))
    builder.add((policy, *task, axis, level, number, won) for task, number, won in kept)
    fault = builder.pooling.assumed.fault(axis, level, 0) if level and kept else None
    hz = fault.steps_per_second if fault else NOMINAL_HZ
    assumed = _declare(builder, found, layout, str(path), policy, hz)

    cautions = []
    if not found.knows_starts:
        cautions.append(
            f"{path} doesn't say which start each episode had. Its episodes are numbered in "
            "order, so they compare with others by task, and not start by start."
        )
    if assumed:
        cautions.append(
            f"{path} doesn't state its time limit. {found.harness}'s default is "
            f"{listing(assumed)}. If it ran with another, fill in max_steps."
        )
    if left_out := len(found.episodes) - len(kept):
        cautions.append(
            f"Only the first {STARTS} episodes of each task in {path} are read, as there are "
            f"{STARTS} starts. That leaves out {left_out:,}."
        )
    if found.is_partial:
        cautions.append(f"{found.harness} marks {path} as a partial result.")
    builder.notes += [Note((policy,), text) for text in cautions]
    builder.credit(Source(str(path), TABLE, {"Written by": found.harness}))


def _read(path: Path) -> Evaluation:
    expected = "Give lerobot's eval_info.json, vla-eval's aggregate JSON or a table of episodes."
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"It is JSON of over {MAX_FILE_BYTES // 2**20} MB. {expected}")
    try:
        # Both harnesses write NaN, which only this parser takes.
        match json.loads(path.read_bytes()):
            case {"per_task": _} as document:
                return read_lerobot(document)
            case {"benchmark": _, "tasks": _} as document:
                return read_vla_eval(document)
    except InputError:
        raise
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        cause = one_line(error, 200).replace("`", "'").rstrip(".")
        raise InputError(f"Can't read this JSON: {cause}. {expected}") from None
    raise InputError(f"This JSON lists no episodes by task. {expected}")


def _filled(layout: TableLayout, column: str, own: object = None) -> str | None:
    """Return the user's value for what the file doesn't state. One that agrees with it is used."""
    value = layout.fill(column)
    if value is not None and (own is None or column_name(value) == str(own)):
        layout.used.add(("fill", column))
    return value if own is None else str(own)


def _condition(found: Evaluation, layout: TableLayout) -> tuple[str, int]:
    own_axis, own_level = found.condition or (None, None)
    axis = identifier(_filled(layout, "axis", own_axis) or NOMINAL)
    return axis, whole_number(_filled(layout, "level", own_level) or 0)


def _declare(
    builder: TableBuilder,
    found: Evaluation,
    layout: TableLayout,
    source: str,
    policy: str,
    hz: float,
) -> list[str]:
    """Declare each suite's terms, and return in words the time limits that had to be assumed."""
    # These episodes never join a run's under one name: the harness's loop is not known to be ours.
    stated = {"settings_digest": one_line(f"{found.harness} {found.model}", 80).strip()}
    assumed = []
    steps = float(plain("max_steps", _filled(layout, "max_steps", found.max_steps)) or "inf")
    if not steps > 0:
        raise InputError(
            f"A max_steps can't be {steps:g}. Give the steps that an episode may take."
        )
    for suite in dict.fromkeys(suite for (suite, _), _, _ in found.episodes):
        seconds = min(steps / hz, found.max_seconds or float("inf"))
        is_stated = seconds < float("inf")
        if not is_stated:
            usual = found.usual_steps.get(suite, KNOWN_SUITES[suite].time_limit_s * NOMINAL_HZ)
            assumed.append(f"{usual:g} steps on {suite}")
            seconds = usual / hz
        if found.most_steps_taken > round(seconds * hz):
            raise InputError(
                f"An episode took {found.most_steps_taken:,} steps, past the limit of "
                f"{seconds * hz:g}. If the file states none, give it with `fill` max_steps=N."
            )
        terms = stated | {"collider": found.collider, "budget_s": seconds if is_stated else ANY}
        builder.pooling.declare(source, policy, suite, terms)
        builder.pooling.assume_budget(suite, seconds)
    return assumed
