"""What `verify` says of a folder."""

from collections import Counter
from collections.abc import Iterator, Sequence

from libero_rig.faults import load_ladders
from libero_rig.run.folder import RunFolder
from libero_rig.spec import EpisodeKey, Settings
from libero_rig.studies.verification.assessment import Assessment
from libero_rig.studies.verification.verify import stated_settings


def verification_summary(
    folder: RunFolder, found: Assessment, missing: Sequence[EpisodeKey]
) -> Iterator[str]:
    """Yield what the folder's score is of, and how much of it is confirmed."""
    yield from _scope(folder)
    counts, total = found.verdicts, sum(row.scored for row in folder.rows())
    summary = (
        f"Confirmed {found.confirmed:,} of {total:,} episodes: {counts['exact']:,} bit for bit"
    )
    if counts["reproduced"]:
        summary += f", {counts['reproduced']:,} with other rounding"
    yield f"{summary}."
    if unchecked := total - counts.total():
        yield f"{unchecked:,} were outside the sample, and nothing is shown of them."
    if found.own and found.confirmed < counts.total():
        stored, least, most = found.success_bounds
        yield (
            f"The benchmark's episodes that were simulated claim {stored:.1%} success. Without "
            f"trusting the unconfirmed ones, it is {least:.1%} to {most:.1%}."
        )
    if missing:
        yield f"The run is not complete: {len(missing):,} have no score. The first is {missing[0]}."


def objection(found: Assessment, missing: Sequence[EpisodeKey]) -> str | None:
    """Return the gravest reason not to rely on the folder's score, if there is one."""
    if mismatches := found.verdicts["mismatch"]:
        return (
            f"{mismatches:,} of {found.verdicts.total():,} episodes are not what their actions "
            "give, as named above. Don't rely on this folder's score."
        )
    if found.too_many_unreproduced:
        return (
            f"{found.out_of_reach:,} of the {found.moved:,} episodes that round otherwise here "
            "claim an outcome that no try reached, which is more than honest runs show. Rely on "
            "this folder's score only if it verifies on the kind of machine that made it."
        )
    if not found.confirmed:
        return "No episode was confirmed. Verify more, or on the machine that made them."
    if missing:
        return (
            "Episodes with no score could be failures, so this folder's score is not confirmed. "
            "Finish the run or merge its shards, then verify again."
        )
    return None


def _scope(folder: RunFolder) -> Iterator[str]:
    """Say which episodes a folder's score is of, and how they depart from the benchmark's."""
    if cells := Counter((row.key.task_id, row.key.condition) for row in folder.scored()):
        tasks, conditions = map(set, zip(*cells, strict=True))
        starts = " to ".join(map(str, sorted({min(cells.values()), max(cells.values())})))
        yield f"Tasks: {len(tasks)}. Conditions: {len(conditions)}. Starts of each: {starts}."
    if retried := sum(row.tries > 1 for row in folder.scored()):
        yield f"{retried:,} were scored after a try that ended in an error or was withdrawn."
    settings, standard, ladders = stated_settings(folder), Settings(), load_ladders().table
    departures = [
        f"{name} is {getattr(settings, name):g}"
        for name in ("max_seconds", "settle_steps", "settle_gripper")
        if getattr(settings, name) != getattr(standard, name)
    ]
    departures += [f"the collider is {settings.collider}"] * (
        settings.collider != standard.collider
    )
    own = folder.provenance.ladders
    departures += [f"{a} has its own ladder" for a in ladders if own.get(a) != ladders[a]]
    if departures:
        yield f"These are not the benchmark's conditions: {', '.join(departures)}."
