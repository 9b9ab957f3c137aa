"""Episodes to and from data frames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from libero_rig.errors import InputError, RigError
from libero_rig.faults import Ladders
from libero_rig.outcomes.builder import COLUMNS, Note, TableBuilder
from libero_rig.outcomes.spelling import policy_name
from libero_rig.outcomes.states import outcome_word
from libero_rig.outcomes.terms import EXPORT_MARKS, SCOPES, Terms
from libero_rig.run.export import ACCOUNT_COLUMNS, account_cells, ladders_digest
from libero_rig.run.records import Row

OTHER_LADDERS = (
    "The data frame's episodes ran with other ladders, so the sizes shown here are not theirs. "
    "Give its file to read_outcomes, with their `ladders`."
)
# Only the rows that are held in full have these.
_DETAILS = ("steps", "flag", "cause", "queries", "policy_s", "wall_s", "tries", "digest")
_NUMBERS = {"budget_s": float, "manifest_version": "Int64", "privileged": "Int64", "seed": "Int64"}


def episodes_of_columns(table: Mapping[str, Iterable[Any]]) -> Iterator[Sequence[Any]]:
    """Yield a frame's episodes in the order of `COLUMNS`, without an export's variants."""
    for column in COLUMNS:
        if column not in table:
            raise InputError(f"The table has no column {column!r}. Add or rename one.")
    episodes = zip(*(table[column] for column in COLUMNS), strict=True)
    if not any(mark in table for mark in EXPORT_MARKS):
        return episodes
    blank = [None] * len(list(table["success"]))
    marks = [table[name] if name in table else blank for name in ("variant", "resampled")]  # noqa: SIM401
    return (
        (*key, outcome_word(success, outcome_word(resampled, False) == "success"))
        for (*key, success), variant, resampled in zip(episodes, *marks, strict=True)
        if not (isinstance(variant, str) and variant.strip())
    )


def declare_terms(builder: TableBuilder, table: Mapping[str, Iterable[Any]]) -> None:
    """Take what a frame of an export states of how its episodes ran, as its file's reader does."""
    if not any(mark in table for mark in EXPORT_MARKS):
        return
    names = [name for name in ("policy", "suite", "variant", *SCOPES) if name in table]
    distinct = dict.fromkeys(zip(*(table[name] for name in names), strict=True))
    for cells in dict.fromkeys(tuple(map(_text, cells)) for cells in distinct):
        stated = dict(zip(names, cells, strict=True))
        if stated.get("variant"):
            continue
        if stated.get("ladders_digest") not in (None, "", ladders_digest(builder.pooling.assumed)):
            del stated["ladders_digest"]
            note = Note((policy_name(cells[0]),), OTHER_LADDERS)
            builder.notes += [note] * (note not in builder.notes)
        builder.pooling.declare("the data frame", cells[0], cells[1], stated)


def _text(cell: object) -> str:
    return "" if str(cell) in ("None", "nan", "<NA>") else str(cell).strip()


def frame_of(
    rows: Mapping[str, Sequence[Row]],
    whole_rows: Mapping[str, Sequence[Row]],
    terms: Terms,
    ladders: Ladders,
) -> Any:
    """Return each policy's rows as a pandas data frame. An error has no success."""
    try:
        import pandas as pd
    except ImportError:
        raise RigError("A data frame needs pandas: pip install pandas.") from None
    every = [row for own in rows.values() for row in own]
    whole = {id(row) for own in whole_rows.values() for row in own}
    details = _DETAILS if all(id(row) in whole for row in every) else ()
    fields = [*COLUMNS[1:-1], "outcome", "variant", "resampled", *details]
    frame = pd.DataFrame(list(map(attrgetter(*fields), every)), columns=fields)
    frame.insert(0, "policy", [policy for policy, own in rows.items() for _ in own])
    frame["outcome"] = frame["outcome"].map({"success": 1, "failure": 0}).astype("Int64")
    if details:
        accounts = pd.DataFrame(list(map(account_cells, every)), columns=ACCOUNT_COLUMNS)
        frame = frame.join(accounts)
    # With its terms, a file that is saved from the frame is never pooled with an unlike one.
    stated = frame[["policy", "suite"]].drop_duplicates()
    stated["ladders_digest"] = ladders_digest(ladders)
    for term, values in terms.items():
        subjects = zip(stated["policy"], *(stated[name] for name in SCOPES[term]), strict=True)
        stated[term] = [values.get(subject[1:]) for subject in subjects]
    stated = stated.astype({term: kind for term, kind in _NUMBERS.items() if term in stated})
    return frame.rename(columns={"outcome": "success"}).merge(stated, "left", ["policy", "suite"])
