"""The report as a terminal shows it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from libero_rig._support.text import printable
from libero_rig.analysis.interaction import RigResult, rig_results
from libero_rig.analysis.phrases import percentage, points, with_interval
from libero_rig.analysis.policies import Comparison
from libero_rig.analysis.verdicts import BREAKS, HOLDS, SizeVerdict, judge
from libero_rig.outcomes import Outcomes
from libero_rig.report import headline, sentences, words
from libero_rig.report.advice import Advice
from libero_rig.report.cautions import cautions
from libero_rig.report.failures import FailureReport
from libero_rig.report.view import WORST_SHOWN, View, pooled, views_of

if TYPE_CHECKING:
    from libero_rig.report.document import Report

# With more policies than this, each gets one row and not a table.
MAX_PROFILES = 3
STYLES = {HOLDS: "cyan", BREAKS: "bold red"}


class _Uncropped(Segment):
    # Rich cuts off what it measures as wider than the terminal.
    cell_length = 0


class Unwrapped(str):
    """A command, which stays on one line so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for line in self.splitlines():
            yield from (_Uncropped(line), Segment.line())


def run_summary(outcomes: Outcomes) -> RenderableType:
    """Return what a run ends on: the headline, and the verdict at each size."""
    rigs, views = rig_results(outcomes), views_of(outcomes, judge(outcomes))
    why = FailureReport(views, max_replays=0)
    return _spaced(_answers(views, rigs, why))


def summary(report: "Report") -> RenderableType:
    """Return what `libero-rig report` prints."""
    findings, views, policies = report.findings, report.views, report.outcomes.policies
    sections: list[list[RenderableType]] = []
    if len(policies) <= MAX_PROFILES:
        sections += _answers(views, report.rigs, report.why)
    else:
        sections.append([Text(f"{headline.pool_headline(views)}.", "bold"), _policy_table(views)])
    policy = policies[0] if len(policies) == 1 else None
    if len(policies) == 2:
        for pair in findings.comparisons:
            sections.append([Text(sentences.comparison(pair)), _comparison_table(pair)])
    if any(view.is_main and not view.is_miswired for view in views):
        if len(policies) != 2 and findings.pooled:
            sections.append([_pooled_table(report, policy)])
        found = sentences.conclusions(findings, policy)
        sections.append([Text.assemble(f"{c.question} ", (c.answer, "bold")) for c in found])
        if left_out := sentences.omissions(findings, policy):
            sections.append([Text("\n- ".join(["These tests were left out:", *left_out]), "dim")])
    sections.append(
        [
            Text(note, "yellow")
            for note in cautions(report.outcomes, views, findings.pooled_left_out)
        ]
    )
    return _spaced(sections)


def _spaced(sections: Iterable[list[RenderableType]]) -> Group:
    return Group(*[part for section in sections if section for part in (Text(), *section)][1:])


def _answers(
    views: Sequence[View], rigs: Sequence[RigResult], why: FailureReport
) -> list[list[RenderableType]]:
    first_table = next((view for view in views if view.sizes), None)
    return [[*_answer(view, rigs, why, states_rule=view is first_table)] for view in views]


def _answer(
    view: View, rigs: Sequence[RigResult], why: FailureReport, *, states_rule: bool
) -> Iterator[RenderableType]:
    advice = Advice(view)
    yield Text.assemble((view.name, "bold"), f": {words.tally(view.count)}")
    yield Text(f"{headline.headline(view)}.", "bold")
    if nominal := view.verdicts.nominal:
        successes, episodes = view.verdicts.nominal_counts
        yield Text(
            f"With no fault, {successes:,} of {words.counted(episodes, 'episode')} succeeded: "
            f"{percentage(nominal.value, nominal.bounds)} "
            f"(95% interval {words.interval(nominal, ' to ')})."
        )
    if view.is_miswired or not view.sizes:
        yield from map(Text, filter(None, [why.sentence(view)]))
    if view.is_miswired:
        yield Text("\n- ".join(["Likely causes:", *advice.wiring()]))
    for size in view.worst[:WORST_SHOWN]:
        name = f"\n{view.title(size.axis)}. {headline.effect(view, size.axis)}."
        yield Text.assemble((name, "bold"), f" {headline.evidence(view, size.axis)}")
        yield from map(Text, [*why.sentences(view, size), headline.certainty(view, size.axis)])
    if not view.sizes:
        return
    yield Text()
    yield _rig_table(view) if view.rig else _size_table(view)
    marks = ", ".join(f"{mark} {verdict}" for verdict, mark in words.MARKS.items())
    legend = [f"{marks}."] * (not view.rig) + [headline.rule(view.verdicts.share)] * states_rule
    if legend:
        yield Text(" ".join(legend), "dim")
    if any(size.rate.bounds for size in view.sizes):
        yield Text("A range gives the rate if every error had failed, and if none had.", "dim")
    if interaction := sentences.interaction(view, rigs):
        yield Text(interaction)
    yield from why.terminal(view)
    sentence, command = advice.next_step()
    if sentence:
        yield Text(f"\n{headline.still_open(view)} {sentence}")
    if command:
        yield Unwrapped(command)


def _size_table(view: View) -> Table:
    columns = max(len(sizes) for sides in view.faults.values() for sizes in sides.values())
    table = new_table("Fault, episodes", "Success", *[""] * (columns - 1))
    table.padding = (0, 1, 0, 0)
    for axis, sides in view.faults.items():
        for side, sizes in sides.items():
            remark = "(not scored)" * (not view.outcomes.faults[axis].scored)
            name = Text(" ".join(filter(None, [axis, side, remark])))
            name.append(f"\n{words.episodes_each(sizes)}" if sizes else "", "dim")
            table.add_row(name, *map(_cell, sizes) if sizes else [Text("not run", "dim")])
    return table


def _cell(size: SizeVerdict) -> Text:
    rate = f"\n{words.MARKS[size.verdict]} {words.success(size.rate)}%"
    return Text.assemble(size.size, (rate, STYLES.get(size.verdict, "")))


def _rig_table(view: View) -> Table:
    table = new_table("Condition", "Success (95% interval)", "Episodes", "Verdict")
    for size in view.sizes:
        verdict = Text(size.verdict, STYLES.get(size.verdict, ""))
        name = Text(sentences.rig_condition(view, size))
        table.add_row(name, with_interval(size.rate), f"{size.episodes:,}", verdict)
    return table


def _policy_table(views: Sequence[View]) -> Table:
    rows: Iterable[list[str | int]] = (
        [
            view.name,
            view.count.scored,
            percentage(found.value, found.bounds) if (found := view.verdicts.nominal) else "",
            headline.headline(view),
        ]
        for view in views
    )
    return text_table(["Policy", "Episodes", "No fault", "Answer"], rows)


def _comparison_table(comparison: Comparison) -> Table:
    names = map(printable, (comparison.first, comparison.second))
    rows = (
        [
            words.in_sentence(row.axis),
            percentage(row.first, row.first_bounds),
            percentage(row.second, row.second_bounds),
            *(points(row.difference), words.p_value(row.p_adjusted)),
        ]
        for row in comparison.axes
    )
    gap = "First minus second,\nin points (95% interval)"
    return text_table(["Fault", *names, gap, "Corrected p"], rows)


def _pooled_table(report: "Report", policy: str | None) -> Table:
    table = new_table("All faults", "Success (95% interval)", "Share kept", "Episodes")
    for level, row in next(iter(pooled(report.findings, policy).values()), {}).items():
        kept = with_interval(row.ratio) if row.ratio else ""
        name = f"level {level}" if level else "no fault"
        table.add_row(name, with_interval(row), kept, f"{row.episodes:,}")
    return table


def text_table(headers: Sequence[str], rows: Iterable[Sequence[str | int]]) -> Table:
    """Return a table in which no cell is read as markup, and counts stand to the right."""
    table = new_table(*headers)
    for row in rows:
        cells = (Text(f"{c:,}", justify="right") if isinstance(c, int) else Text(c) for c in row)
        table.add_row(*cells)
    return table


def new_table(*headers: str) -> Table:
    """Return an empty table in the style that all commands share."""
    # Folded, a long name is never cut short.
    columns = (Column(Text(header), overflow="fold") for header in headers)
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
