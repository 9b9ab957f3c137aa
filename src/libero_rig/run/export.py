"""A run folder as a table of episodes."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from libero_rig.errors import InputError
from libero_rig.run.folder import HEADER_FILE, RunFolder
from libero_rig.run.records import short_digest

OUTCOME_COLUMNS = ("policy", "suite", "task", "axis", "level", "start", "success", "steps", "flag")
# Two rows are comparable if they agree on these.
PROTOCOL_COLUMNS = ("variant", "budget_s", "renderer", "manifest_version", "manifest_digest")
ORIGIN_COLUMNS = ("ladders_digest", "privileged", "policy_digest", "version", "platform", "digest")
TIMING_COLUMNS = ("queries", "policy_s", "wall_s", "finished_at")


def export_csv(folder: RunFolder, file: TextIO, *, timings: bool = False) -> int:
    """Write a row for each scored episode, and return how many.

    Without timings, equal runs give equal bytes however they were split or interrupted.
    """
    run = folder.provenance
    policy, renderer, manifest = map(_as_text, (run.policy, run.renderer, run.manifest_digest))
    origin = (folder.manifest.ladders.digest[:16], int(run.privileged), short_digest(run.identity))
    versions = {name: p.get("libero-rig", "") for name, p in folder.platforms().items()}
    writer, count = csv.writer(file, lineterminator="\n"), 0
    writer.writerow(OUTCOME_COLUMNS + PROTOCOL_COLUMNS + ORIGIN_COLUMNS + TIMING_COLUMNS * timings)
    for row in folder.rows():
        if not row.scored:
            continue
        count += 1
        # A study's episode may have a budget of its own, which its trace holds.
        budget_s = "" if row.variant else run.budget_s.get(row.suite, "")
        cells = [policy, _as_text(row.suite), row.task, _as_text(row.axis), row.level, row.start]
        cells += [int(row.success), row.steps, _as_text(row.flag), _as_text(row.variant)]
        cells += [budget_s, renderer, run.manifest_version, manifest, *origin]
        cells += map(_as_text, (versions.get(row.platform, ""), row.platform, row.digest))
        if timings:
            cells += [
                row.queries,
                *(f"{s:.3f}" for s in (row.policy_s, row.wall_s, row.finished_at)),
            ]
        writer.writerow(cells)
    return count


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write in place of `path`, which is left as it was unless the block ends well."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Can't write {path}. Name a file in a folder that exists.")
    if (path.parent / HEADER_FILE).exists() and (
        path.name == HEADER_FILE or path.suffix == ".sqlite"
    ):
        raise InputError(f"{path} would overwrite a part of the run. Name another file.")
    if path.is_symlink() or (path.exists() and not path.is_file()):
        # Such as /dev/stdout, which a rename would destroy.
        yield path
        return
    draft = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
