"""A run folder as a table of episodes."""

import csv
from collections.abc import Callable
from functools import cache
from typing import TextIO

from libero_rig._support.text import for_spreadsheet
from libero_rig.failures.account import INCIDENTS, UNKNOWN, Details
from libero_rig.faults import Ladders
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Row

OUTCOME_COLUMNS = ("policy", "suite", "task", "axis", "level", "start", "success", "steps", "flag")
# Two rows are comparable if they agree on these.
PROTOCOL_COLUMNS = ("variant", "budget_s", "renderer", "manifest_version", "manifest_digest")
ORIGIN_COLUMNS = ("ladders_digest", "privileged", "policy_digest", "version", "platform", "digest")
RUN_COLUMNS = ("seed", "settings_digest", "resampled", "collider")
OFFSET_COLUMNS = tuple(f"{event}_{a}_m" for event in ("grasp", "stop", "release") for a in "xyz")
ACCOUNT_COLUMNS = ("failure", "progress", "failed_on", *INCIDENTS, *OFFSET_COLUMNS)
COLUMNS = OUTCOME_COLUMNS + PROTOCOL_COLUMNS + ORIGIN_COLUMNS + RUN_COLUMNS + ACCOUNT_COLUMNS
TIMING_COLUMNS = ("queries", "policy_s", "wall_s", "finished_at", "tries")


def export_csv(
    folder: RunFolder,
    file: TextIO,
    *,
    timings: bool = False,
    explained: Callable[[Row], Row] = lambda row: row,
) -> int:
    """Write a row for each stored episode, and return how many.

    An episode that ended in an error has an empty `success`, so that a reader can count it.
    Without timings, equal runs give equal bytes however they were split or interrupted.
    `explained` may give a row the cause and the progress that it was stored without.
    """
    run = folder.provenance
    ladders = ladders_digest(folder.manifest.ladders)
    protocol = (run.renderer, run.manifest_version, run.manifest_digest)
    shared = (*protocol, ladders, int(run.privileged), folder.policy_digest)
    settings_digest, time_limit_s = run.settings_digest, cache(run.time_limit_s)
    versions = {name: p.get("libero-rig", "") for name, p in folder.platforms().items()}
    writer, count = csv.writer(file, lineterminator="\n"), 0
    writer.writerow(COLUMNS + TIMING_COLUMNS * timings)
    for row in folder.rows():
        count += 1
        # A study's episode may have a budget of its own, which its trace holds.
        budget_s = "" if row.variant else time_limit_s(row.suite)
        success = int(row.success) if row.scored else ""
        cells: list[object] = [run.policy, row.suite, row.task, row.axis, row.level, row.start]
        cells += [success, row.steps, row.flag, row.variant, budget_s]
        cells += [*shared, versions.get(row.platform, ""), row.platform, row.digest]
        cells += [run.seed, settings_digest, int(row.resampled), run.collider]
        cells += account_cells(explained(row))
        if timings:
            cells += [
                row.queries,
                *(f"{s:.3f}" for s in (row.policy_s, row.wall_s, row.finished_at)),
                row.tries,
            ]
        writer.writerow([for_spreadsheet(c) if isinstance(c, str) else c for c in cells])
    return count


def ladders_digest(ladders: Ladders) -> str:
    """Return the ladders' digest as an export states it."""
    return ladders.digest[:16]


def account_cells(row: Row) -> list[object]:
    """Return a row's `ACCOUNT_COLUMNS`, with None for what is not known or didn't happen."""
    if row.progress is None:
        failure = (row.flag or UNKNOWN) if row.outcome == "failure" else None
        return [failure, 1.0 if row.success else None, *[None] * (len(ACCOUNT_COLUMNS) - 2)]
    found = Details.from_json(row.details)
    # Of a goal's several objects, the one that it failed on, or else the first that has each.
    grasp, stop, release = (
        offsets.get(found.failed_on or next(iter(offsets), ""), (None,) * 3)
        for offsets in (found.grasps, found.stops, found.releases)
    )
    names = found.failed_on, found.collision, found.wrong_object, found.toppled
    cells = row.failure or None, row.progress, *(name or None for name in names)
    return [*cells, int(found.in_air), *grasp, *stop, *release]
