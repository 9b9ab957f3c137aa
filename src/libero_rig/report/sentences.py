"""The tests, in plain words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from libero_rig._support.text import listing, printable
from libero_rig.analysis import Estimate, Findings
from libero_rig.analysis.axes import AxisPair
from libero_rig.analysis.evidence import MIN_TASKS_TO_GENERALISE
from libero_rig.analysis.findings import ALL_SUITES, FaultProfile
from libero_rig.analysis.interaction import RigResult
from libero_rig.analysis.phrases import percentage, points, signed, with_interval
from libero_rig.analysis.policies import Comparison, Standing
from libero_rig.analysis.rates import HARMLESS_RATIO
from libero_rig.analysis.samples import ALPHA
from libero_rig.analysis.verdicts import SizeVerdict
from libero_rig.conditions import TOGETHER
from libero_rig.report import words
from libero_rig.report.view import View, pooled
from libero_rig.report.words import counted, p_value

MAX_NAMED = 3
UNCLEAR = "Not shown by this data."
AGAINST = "Errors are counted against the finding."


class Conclusion(NamedTuple):
    """A question that a test answers, with its answer and the figures behind that."""

    question: str
    answer: str
    evidence: str


def is_shown(gap: Estimate, p: float) -> bool:
    """Return whether a difference may be claimed: its test and its interval must both show it."""
    return p <= ALPHA and not gap.low <= 0 <= gap.high


def is_behind(standing: Standing) -> bool:
    """Return whether a policy is shown to be behind the first."""
    return bool(standing.behind and is_shown(standing.behind, standing.p or 0))


def conclusions(findings: Findings, policy: str | None) -> list[Conclusion]:
    """Put each test of a policy into words, or each of the pool if `policy` is None."""
    found = list(_harmless(findings, policy))
    if policy is None:
        found += _leader(findings)
    if profile := findings.profile_of(policy):
        found += [*_axes(profile), *_trends(profile)]
    if any(c.errors or c.resampled for c in findings.counts if policy in (None, c.policy)):
        found = [c._replace(evidence=f"{c.evidence} {AGAINST}") for c in found]
    return found


def comparison(pair: Comparison) -> str:
    """Say where each of two policies is shown to do better."""
    shown = [row for row in pair.axes if is_shown(row.difference, row.p_adjusted)]
    first, second = map(printable, (pair.first, pair.second))
    sentences = []
    for name, other, is_first in ((first, second, True), (second, first, False)):
        axes = [row.axis for row in shown if (row.difference.low > 0) == is_first]
        if axes:
            names = listing([words.in_sentence(axis) for axis in axes])
            sentences.append(f"{name} does better than {other} with {names}.")
    if not shown:
        sentences.append(f"No difference between {first} and {second} is shown.")
    elif len(shown) < len(pair.axes):
        sentences.append("No other difference is shown.")
    if sum(row.p_adjusted <= ALPHA for row in pair.axes) > len(shown):
        sentences.append("A small p is not enough while the interval holds zero.")
    return " ".join(sentences)


def rig_condition(view: View, size: SizeVerdict) -> str:
    """Name one of a rig's conditions, with its size."""
    name = view.title(size.axis) + " alone" * (size.axis != TOGETHER)
    return f"{name}: {size.size}" if size.size else name


def interaction(view: View, rigs: Sequence[RigResult]) -> str:
    """Say whether a rig's faults do more harm together than apart, if it has several."""
    for rig in rigs:
        is_its_own = view.rig and rig.faults == view.sizes[0].condition.rig_faults
        about = (view.policy, view.verdicts.evidence.rig)
        if is_its_own and (rig.policy, rig.name) == about and (gap := rig.found.interaction):
            expected = words.percent(rig.found.independent or 0, rig.found.independent_bounds)
            shown = f"The faults are {'worse' if gap.high < 0 else 'milder'} together than apart."
            answer = "No interaction is shown." if gap.low <= 0 <= gap.high else shown
            return (
                f"{answer} If they acted independently, success would be "
                f"{expected}%; it differs from that by {points(gap, 0)} points."
            )
    return ""


def omissions(findings: Findings, policy: str | None) -> list[str]:
    """Say why each analysis that a policy or the pool lacks was left out."""
    policies = [count.policy for count in findings.counts]
    alone = len(policies) == 1
    return [
        printable(
            f"{found.analysis[0].upper()}{found.analysis[1:]}"
            + (f" ({found.subject})" if found.subject and found.subject != policy else "")
            + f": {found.reason}."
        )
        for found in findings.omissions
        if alone or (found.subject if found.subject in policies else None) == policy
    ]


def _harmless(findings: Findings, policy: str | None) -> Iterator[Conclusion]:
    rows = [row for row in next(iter(pooled(findings, policy).values()), {}).values() if row.ratio]
    if not rows:
        return
    harmless = [row.level for row in rows if row.harmless]
    kept = "; ".join(f"level {r.level}, {with_interval(r.ratio)}" for r in rows if r.ratio)
    yield Conclusion(
        "Is any level harmless, on average over the faults?",
        f"Yes, {words.levels(harmless)}." if harmless else "None is shown to be.",
        f"By the paper's test, a level is harmless if, over all faults, the interval of the "
        f"share of success that it keeps lies above {HARMLESS_RATIO:.0%}. Kept: {kept}.",
    )


def _leader(findings: Findings) -> Iterator[Conclusion]:
    if not (found := findings.leaders.get(ALL_SUITES)):
        return
    best, *rivals = found.standings
    name = printable(best.policy)
    close = [printable(rival.policy) for rival in rivals if not is_behind(rival)]
    unclear = f"No leader is shown: {listing(sorted([name, *close]))} are not told apart."
    assert rivals[0].behind
    yield Conclusion(
        "Who leads?",
        unclear if close else f"{name}.",
        f"The highest rate differs from the next by {points(rivals[0].behind)} points, and is "
        f"first in {words.percent(best.first)}% of task resamples. Against its closest rival, "
        f"paired by task, {p_value(found.p)}.",
    )


def _axes(profile: FaultProfile) -> Iterator[Conclusion]:
    if spread := profile.spread:
        yield Conclusion(
            "Do the faults differ in harm?",
            "Yes." if spread.p <= ALPHA else UNCLEAR,
            f"The best and worst axes are {100 * spread.spread:.1f} points apart. Against shuffles "
            f"of the labels within {counted(spread.blocks, spread.unit)}, {p_value(spread.p)}.",
        )
    if groups := profile.groups:
        apart = [pair for pair in groups.pairs if pair.p_adjusted <= ALPHA]
        yield Conclusion(
            "Which faults differ?",
            _who_differs(profile, apart) if apart else UNCLEAR,
            f"Of {counted(len(groups.pairs), 'pair')}, {len(apart)} are told apart, by sign flips "
            f"in each {groups.unit} with the {groups.correction} correction. Faults that share a "
            "letter in the ranking are not.",
        )
    if gap := profile.observable_gap:
        seen, unseen = (percentage(e.value, e.bounds) for e in (gap.observable, gap.latent))
        worse = "The observable ones." if gap.difference.value < 0 else "The latent ones."
        yield Conclusion(
            "Which hurt more, the observable faults that a camera shows or the latent ones?",
            worse if is_shown(gap.difference, gap.p) else UNCLEAR,
            f"Success is {seen} under observable faults and {unseen} under latent ones, a "
            f"difference of {points(gap.difference)} points; {p_value(gap.p)}. That also depends "
            "on the sizes that were chosen for each fault.",
        )


def _who_differs(profile: FaultProfile, apart: Sequence[AxisPair]) -> str:
    milder: dict[str, list[str]] = {rank.axis: [] for rank in profile.ranking}
    for pair in apart:
        worse, better = (pair.first, pair.second)[:: 1 if pair.difference < 0 else -1]
        milder[worse].append(words.in_sentence(better))
    sentences = []
    for axis, others in milder.items():
        names = listing(others) if len(others) <= MAX_NAMED else f"{len(others)} of the others"
        names = "every other" if len(others) == len(milder) - 1 > 1 else names
        sentences += [f"{words.title(axis)}: worse than {names}."] * bool(others)
    return " ".join(sentences[:MAX_NAMED])


def _trends(profile: FaultProfile) -> Iterator[Conclusion]:
    if trend := profile.trend:
        yes = "Yes." if profile.tasks >= MIN_TASKS_TO_GENERALISE else "Yes, on the tasks that ran."
        yield Conclusion(
            "Does it get worse with level?",
            yes if trend.p <= ALPHA else UNCLEAR,
            f"Of {counted(trend.blocks, 'curve')} (one for each policy, suite and axis, without "
            f"control rate), {trend.varying} vary, {trend.negative} tend down and "
            f"{trend.strictly_falling} fall at every step; {p_value(trend.p)}.",
        )
    if gap := profile.long_suite_gap:
        answer = "Yes." if gap.mean_gap < 0 else "No, it is easier."
        evidence = (
            f"Its success differs from the mean of the other three suites by "
            f"{signed(gap.mean_gap)} points; shuffling tasks, {p_value(gap.p)}."
        )
        if (wilcoxon_p := profile.long_suite_wilcoxon_p) is not None:
            lower = sum(value < 0 for value in gap.gaps.values())
            evidence += (
                f" On these very tasks it is lower for {lower} of {len(gap.gaps)} policies "
                f"(Wilcoxon, {p_value(wilcoxon_p)})."
            )
        yield Conclusion("Is LIBERO-10 harder?", answer if gap.p <= ALPHA else UNCLEAR, evidence)
