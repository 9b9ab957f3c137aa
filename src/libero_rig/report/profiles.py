"""The tables for a paper: each policy's verdicts, each rig's, and all the policies side by side."""

from collections.abc import Sequence

from libero_rig._support.text import listing
from libero_rig.analysis import Estimate, Findings, Rate
from libero_rig.analysis.verdicts import BREAKS, SizeVerdict
from libero_rig.report import sentences, words
from libero_rig.report.typeset import Bold, PaperTable
from libero_rig.report.view import View, axes_by_harm

POLICIES_ABREAST = 5


def profile(view: View) -> PaperTable:
    """Return a policy's success and verdict at each size, or under each condition of a rig."""
    if view.rig:
        rows = [
            [
                sentences.rig_condition(view, s),
                f"{s.successes:,}/{s.episodes:,}",
                _in_whole_percent(s.rate),
                _marked(s, s.verdict),
            ]
            for s in view.sizes
        ]
        return PaperTable(["Condition", "Successes", "Success, %", "Verdict"], [rows], _note(view))
    width = max(len(sizes) for sides in view.faults.values() for sizes in sides.values())
    groups = []
    for axis, sides in view.faults.items():
        for side, sizes in sides.items():
            name = ", ".join(filter(None, [words.title(axis), side * (len(side) > 1)]))
            if not sizes:
                continue
            count = words.episodes_each(sizes)
            count += ", not scored" * (not view.outcomes.faults[axis].scored)
            rates = [_marked(s, _in_whole_percent(s.rate)) for s in sizes]
            blanks = [""] * (width - len(sizes))
            groups.append(
                [
                    [name, *(f"{words.MARKS[s.verdict]} {s.size}" for s in sizes), *blanks],
                    [count, *rates, *blanks],
                ]
            )
    header = ["Fault", *["Mildest size", "Second", "Third", "Fourth", "Fifth"][:width]]
    return PaperTable(header, groups, _note(view))


def of_all_policies(findings: Findings, views: Sequence[View]) -> PaperTable:
    """Return each policy's mean success under each fault, a few policies abreast."""
    views = [view for view in views if view.is_main]
    width, groups = min(len(views), POLICIES_ABREAST), list[list[list[str]]]()
    for first in range(0, len(views), width):
        own = views[first : first + width]
        profiles = [findings.profile_of(view.policy) for view in own]
        rates = [{rank.axis: rank.rate for rank in p.ranking} if p else {} for p in profiles]
        rows = [["", *(view.name for view in own)]]
        rows.append(["No fault", *(_in_whole_percent(view.verdicts.nominal) for view in own)])
        for axis in axes_by_harm(views):
            cells = [_in_whole_percent(found.get(axis)) for found in rates]
            cells = [Bold(c) if axis in v.harmful else c for c, v in zip(cells, own, strict=True)]
            rows += [[words.title(axis), *cells]] * any(axis in found for found in rates)
        rows.append(
            ["Levels", *(words.levels(p.levels).partition(" ")[2] if p else "–" for p in profiles)]
        )
        rows.append(["Tasks", *(str(p.tasks) if p else "–" for p in profiles)])
        rows.append(["Episodes", *(f"{view.count.scored:,}" for view in own)])
        groups.append([row + [""] * (width - len(own)) for row in rows])
    note = (
        "Success in percent with its 95% interval, averaged over the levels of each fault. "
        "Bold: the fault is shown to hurt the policy, allowing for all the faults that were tried."
    )
    return PaperTable(groups[0].pop(0), groups, note)


def _in_whole_percent(found: Estimate | Rate | None) -> str:
    """Return a rate in whole percent with its interval, or a dash if there is none."""
    return f"{words.success(found)} ({words.interval(found)})" if found else "–"


def _marked(size: SizeVerdict, text: str) -> str:
    return Bold(text) if size.verdict == BREAKS else text


def _note(view: View) -> str:
    tasks = words.counted(int(view.verdicts.evidence.tasks.sum()), "task")
    note = f"{view.name}, on {tasks} of {listing([words.title(s) for s in view.suites])}: "
    note += "success in percent, with its 95% interval"
    note += ". " if view.rig else ", over n episodes at each size. "
    if nominal := view.verdicts.nominal:
        episodes = view.verdicts.nominal_counts[1]
        note += f"With no fault it is {_in_whole_percent(nominal)}, n = {episodes:,}. "
    share = words.share(view.verdicts.share)
    holds, breaks, unknown = ("", "", "") if view.rig else (f" ({m})" for m in words.MARKS.values())
    return note + (
        f"The policy holds{holds} where it is shown to keep {share} of that, and breaks{breaks} "
        f"where it is shown to keep less; elsewhere the answer is not yet known{unknown}."
    )
