"""The report's tables: as CSV for a program, and as Markdown and LaTeX for a reader."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from libero_rig._support.text import for_spreadsheet, printable
from libero_rig.analysis import Estimate, Rate
from libero_rig.analysis.phrases import limits, percentage, points
from libero_rig.faults import Ladders
from libero_rig.report import headline, profiles, words
from libero_rig.report.typeset import PaperTable
from libero_rig.report.view import View, file_stems, grids
from libero_rig.suites import LEVELS

if TYPE_CHECKING:
    from libero_rig.report.document import Report

# One table, as a dict from column to cell for each row.
Table = Sequence[Mapping[str, Any]]
_HEADINGS = {
    "axis": "Fault",
    "rate": "Success, %",
    "ratio": "Kept, %",
    "loss": "Loss, points",
    "behind": "Behind, points",
    "difference": "Difference, points",
    "p": "p",
    "p_adjusted": "Corrected p",
}
# The columns that only a CSV file has, because a page is too narrow for them.
_NO_ROOM = {
    "policies": ("tasks",),
    "axes": ("harmless", "tasks"),
    "conditions": ("level", "ratio", "harmless", "tasks"),
    "tolerance": ("passed", "failed"),
}
_SHARED = ("policy", "suite", "rig", "first", "second")
_NOTES = {
    "tolerance": "The paper's grid of point estimates, which are not tests: the harshest size "
    "passed before the first failure, at 90% of nominal success (relative) and at 80% (absolute).",
}


class Interval(NamedTuple):
    """An estimate, which is one cell for a reader and three columns for a program."""

    found: Estimate | None
    # Begins the names of the columns of its limits.
    prefix: str = ""
    is_difference: bool = False


def table_files(report: "Report") -> dict[str, bytes]:
    """Return every table that has a row as CSV, Markdown and LaTeX, by file name."""
    tables = {name: table for name, table in _tables(report).items() if table}
    # For a reader, the profiles say all that these do.
    plain = tables.keys() - {"profile", "verdicts", "rigs"}
    papers = {name: _for_readers(name, tables[name]) for name in sorted(plain)}
    files = {f"{name}.csv": _csv(table) for name, table in tables.items()}
    for name, paper in (papers | paper_tables(report)).items():
        files |= {f"{name}.md": paper.markdown(), f"{name}.tex": paper.latex()}
    return {name: text.encode() for name, text in files.items()}


def paper_tables(report: "Report") -> dict[str, PaperTable]:
    """Return the tables that are laid out for a paper, by name."""
    found = {
        profile_name(view, stem): profiles.profile(view)
        for view, stem in file_stems(report.views)
        if view.sizes
    }
    if len(report.outcomes.policies) > 1 and any(v.is_main and v.sizes for v in report.views):
        found["profile"] = profiles.of_all_policies(report.findings, report.views)
    elif found:
        # Whatever ran, the table for a paper has this name too.
        found.setdefault("profile", next(iter(found.values())))
    return found


def profile_name(view: View, stem: str) -> str:
    """Return the name of a view's table for a paper."""
    return ("rig" if view.rig else "profile") + stem


def _tables(report: "Report") -> dict[str, Table]:
    outcomes, found = report.outcomes, report.findings

    def rates(rows: Sequence[Rate], *keys: str) -> Table:
        return [_rate(row, keys, outcomes.ladders) for row in rows]

    def verdicts(of_rigs: bool) -> Table:
        names = ("rig", "axis", "size") if of_rigs else ("suite", "axis", "level", "side", "size")
        return [
            _fields(size, "policy", *names, "successes", "episodes")
            | {
                "rate": Interval(size.rate),
                "kept": Interval(size.kept, "kept_"),
                "verdict": size.verdict,
            }
            for size in found.verdicts
            if bool(size.variant) == of_rigs
        ]

    return {
        "profile": [row for view in report.views if view.is_main for row in _profile(report, view)],
        "verdicts": verdicts(of_rigs=False),
        "rigs": verdicts(of_rigs=True),
        "harmful": [
            _fields(harm, "policy", "suite", "rig", "axis", "successes", "episodes")
            | {"loss": Interval(harm.loss, "loss_", True), "p_adjusted": harm.p}
            for harm in found.harmful
        ],
        "failures": [
            {name: about[name] for name in ("policy", "suite", "rig", "axis", "size")}
            | {"cause": count.cause, "failures": count.failures, "episodes": own.episodes}
            | {"difference": Interval(count.rate.against_nominal if count.rate else None, "", True)}
            for about, own in report.why.every_size()
            for count in own.causes
        ],
        "pooled": rates(found.pooled + found.by_suite, "suite"),
        "policies": rates(found.by_policy + found.by_policy_and_suite, "policy", "suite"),
        "axes": rates(found.by_axis, "axis"),
        "conditions": rates(
            found.conditions + found.conditions_by_suite, "policy", "suite", "axis"
        ),
        "tolerance": [
            _fields(limit, "policy", "axis", "side", "criterion")
            | {"tolerates": limit.text}
            | _fields(limit, "passed", "failed", "partial", "undecided")
            for limit in found.tolerances
        ],
        "ranking": [
            {"policy": profile.policy or "all", "axis": rank.axis, "rate": Interval(rank.rate)}
            | {"loss": Interval(rank.loss, "loss_", True)}
            | {"group": profile.groups.letters[rank.axis] if profile.groups else None}
            for profile in found.profiles
            for rank in profile.ranking
        ],
        "leaders": [
            {"suite": suite, "policy": place.policy, "rate": Interval(place.rate)}
            | {
                "first": place.first,
                "behind": Interval(place.behind, "behind_", True),
                "p": place.p,
            }
            for suite, leaders in found.leaders.items()
            for place in leaders.standings
        ],
        "comparisons": [
            {"first": pair.first, "second": pair.second, "axis": row.axis}
            | {"difference": Interval(row.difference, "", True)}
            | _fields(row, "p", "p_adjusted")
            for pair in found.comparisons
            for row in pair.axes
        ],
        "counts": [
            _fields(count, "policy", "scored", "successes", "errors", "missing")
            | {"privileged": count.policy in outcomes.privileged, "resampled": count.resampled}
            for count in found.counts
        ],
    }


def _profile(report: "Report", view: View) -> Table:
    return [
        {"policy": view.policy, "axis": axis, "nominal": _value(view.verdicts.nominal_for(axis))}
        | {f"level {n}": _value(rows[n].estimate) if n in rows else None for n in LEVELS}
        | {"tolerates": "; ".join(headline.reach(own) for own in view.faults[axis].values() if own)}
        | {"episodes": sum(row.episodes for row in rows.values())}
        for axis, rows in grids(report.findings, view)["all"].items()
    ]


def _rate(row: Rate, keys: Sequence[str], ladders: Ladders) -> dict[str, Any]:
    cells = {key: getattr(row, key) or "all" for key in keys} | {"level": row.level}
    if "axis" in keys:
        cells["size"] = ladders.label(str(row.axis), row.level) if row.level else None
    cells |= {"rate": Interval(row.estimate), "ratio": Interval(row.ratio, "ratio_")}
    return cells | _fields(row, "harmless", "episodes", "tasks")


def _fields(value: object, *names: str) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}


def _value(found: Estimate | None) -> float | str | None:
    if found is None:
        return None
    return f"{found.value:.3f} to {found.most:.3f}" if found.bounds else found.value


def _csv(table: Table) -> str:
    rows: list[dict[str, Any]] = [{} for _ in table]
    for row, cells in zip(rows, table, strict=True):
        for name, cell in cells.items():
            if isinstance(cell, Interval):
                row[name] = _value(found := cell.found)
                row[f"{cell.prefix}low"], row[f"{cell.prefix}high"] = (
                    found and found.low,
                    found and found.high,
                )
            else:
                row[name] = cell
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [for_spreadsheet(printable(c)) if isinstance(c, str) else c for c in row]
        for row in [rows[0], *(row.values() for row in rows)]
    )
    return text.getvalue()


def _for_readers(title: str, table: Table) -> PaperTable:
    """The table in titles and percentages. A name that all rows share goes into the note."""
    headings = {
        name: _HEADINGS.get(name) or name.replace("_", " ").capitalize() for name in table[0]
    }
    columns = {
        name: [_shown(name, row[name]) for row in table]
        for name in headings
        if name not in _NO_ROOM.get(title, ())
    }
    notes = []
    for name, cells in list(columns.items()):
        if not any(cells) or (name in _SHARED and len(set(cells)) == 1):
            del columns[name]
            notes += [f"{headings[name]}: {cells[0]}."] * any(cells)
    has_intervals = any(isinstance(cell, Interval) for cell in table[0].values())
    notes.append(_NOTES.get(title) or "In brackets are 95% intervals." * has_intervals)
    is_text = [any(isinstance(row[name], str) for row in table) for name in columns]
    return PaperTable(
        [headings[name] for name in columns],
        [[row] for row in zip(*columns.values(), strict=True)],
        " ".join(notes).strip(),
        names=[*is_text, False].index(False),
    )


def _as_rate(found: Estimate) -> str:
    return f"{percentage(found.value, found.bounds)} {limits(found, 0)}".replace("%", "")


def _shown(name: str, cell: Any) -> str:
    match cell:
        case None | Interval(None):
            return ""
        case Interval(Estimate() as found, _, is_difference):
            return points(found) if is_difference else _as_rate(found)
        case bool():
            return "yes" if cell else "no"
        case int():
            return f"{cell:,}"
        case float():
            return "< 0.001" if 0 < cell < 0.001 else f"{cell:.3f}"
    return words.title(cell) if name in ("axis", "suite") else str(cell)
