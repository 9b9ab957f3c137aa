"""The answer in plain words. It names only the faults that are shown to hurt."""

from collections import Counter
from collections.abc import Sequence

from libero_rig._support.text import listing
from libero_rig.analysis.gate import MAX_UNDECIDED_SHARE
from libero_rig.analysis.harm import FALSE_ALARMS
from libero_rig.analysis.verdicts import BREAKS, HOLDS, UNKNOWN, SizeVerdict
from libero_rig.conditions import TOGETHER
from libero_rig.report import words
from libero_rig.report.view import WORST_SHOWN, View

# While the interval of success with no fault reaches past this, the failures may be bad luck.
MAY_MOSTLY_SUCCEED = 0.5


def headline(view: View) -> str:
    """Return the one sentence that a reader should leave with."""
    if view.is_miswired:
        if (nominal := view.verdicts.nominal) and nominal.high > MAY_MOSTLY_SUCCEED:
            return "So far it fails even with no fault: run more episodes, or check the wiring"
        return "It fails even with no fault: check the wiring"
    if not view.sizes:
        return "No fault has run yet"
    if view.verdicts.nominal is None:
        return "Nothing is known until it has also run with no fault"
    if view.sizes[0].axis == TOGETHER:
        return _of_rig(view, view.sizes[0])
    if broken := [axis for axis in view.harmful if view.breaks(axis)]:
        return f"Broken by {_named(broken)}"
    if all(size.verdict == HOLDS for size in view.sizes):
        losses = f", with small losses to {_named([*view.harmful])}" * bool(view.harmful)
        return f"It holds at every size that ran{losses}"
    if view.harmful:
        return f"Hurt by {_named([*view.harmful])}, but not yet shown to break"
    count = view.count
    if count.errors + count.resampled > MAX_UNDECIDED_SHARE * (count.scored + count.errors):
        return "Errors leave it open whether any fault hurts it"
    return "No fault is shown to hurt it yet"


def pool_headline(views: Sequence[View]) -> str:
    """Return the headline of several policies, which allows for how many were tried."""
    own = [view for view in views if view.is_main and view.sizes] or views
    if all(view.is_miswired for view in own):
        return "Every policy fails even with no fault: check the wiring"
    if not any(view.sizes for view in own):
        return "No fault has run yet"
    hurt, broken, is_shown = Counter[str](), Counter[str](), set[str]()
    for view in own:
        for axis, harm in view.harmful.items():
            name = f"the rig “{harm.rig}”" if view.rig else words.in_sentence(axis)
            if axis == TOGETHER or not view.rig:
                hurt[name] += 1
                broken[name] += bool(view.breaks(axis))
                is_shown |= {name} if harm.p * len(own) <= FALSE_ALARMS else set()
    if not is_shown:
        return "No fault is shown to hurt them, allowing for how many policies were tried"
    name = max((name for name in hurt if name in is_shown), key=lambda n: (broken[n], hurt[n]))
    verb, count = ("breaks", broken[name]) if broken[name] else ("hurts", hurt[name])
    policies = len({view.policy for view in own})
    return f"{name[0].upper()}{name[1:]} {verb} {count} of {words.counted(policies, 'policy')}"


def rule(share: float) -> str:
    """Return the rule behind the verdicts."""
    return (
        f"A policy holds at a size if it is shown to keep {words.share(share)} of the success that "
        "it has with no fault, and breaks if it is shown to keep less, each with 95% confidence. "
        "Nothing is claimed of a size that did not run."
    )


def reach(sizes: Sequence[SizeVerdict]) -> str:
    """Say where one side of a fault holds and where it breaks, by sizes that ran."""
    broken = next((place for place, s in enumerate(sizes) if s.verdict == BREAKS), len(sizes))
    parts = [f"{HOLDS} at {size.size}" for size in sizes[:broken] if size.verdict == HOLDS][-1:]
    if 1 < len(sizes) == sum(size.verdict == HOLDS for size in sizes):
        return f"{HOLDS} at all {len(sizes)} sizes"
    parts += [f"{BREAKS} at {size.size}" for size in sizes[broken : broken + 1]]
    return "; ".join(parts) or (UNKNOWN if sizes else "not run")


def effect(view: View, axis: str) -> str:
    """Say what a harmful fault does, as in "Breaks at +4 cm and −2 cm"."""
    if broken := view.breaks(axis):
        sizes = " and ".join(size.size for size in broken)
        return f"Breaks at {sizes}" if sizes else "Breaks it"
    if all(size.verdict == HOLDS for size in view.sizes if size.axis == axis):
        return "Costs a little, but holds"
    return "Hurts, and may break"


def evidence(view: View, axis: str) -> str:
    """Give the counts behind what is said of a harmful fault."""
    harm, broken = view.harmful[axis], view.breaks(axis)
    if not broken:
        return (
            f"{harm.successes:,} of {words.counted(harm.episodes, 'episode')} succeeded"
            f"{_at(harm.sizes)}, against {harm.nominal_successes:,} of "
            f"{harm.nominal_episodes:,} with no fault."
        )
    first, *other = broken
    said = f"{first.successes:,} of {words.counted(first.episodes, 'episode')} succeeded"
    rest = "".join(f", and {s.successes:,} of {s.episodes:,} at {s.size}" for s in other)
    return f"{said}{_at([first.size]) if other else ''}{rest}."


def certainty(view: View, axis: str) -> str:
    """Say how large a harmful fault's effect is at the least, and how sure that is."""
    harm = view.harmful[axis]
    effect = f"it loses {words.interval(harm.loss, ' to ')} points of success"
    if kept := [size.kept.high for size in view.breaks(axis) if size.kept]:
        effect = f"it keeps at most {words.percent(max(kept))}% of its usual success"
    odds = next((n for n in (1000, 100) if harm.p < 1 / n), round(1 / FALSE_ALARMS))
    return (
        f"With 95% confidence, {effect}. Chance makes a harmless fault look this bad in under "
        f"1 run in {odds:,}."
    )


def still_open(view: View) -> str:
    """Say at how many sizes the answer is not yet known."""
    count = sum(size.verdict == UNKNOWN for size in view.sizes)
    ran = words.counted(len(view.sizes), "condition" if view.rig else "size")
    where = f" at {'any' if count == len(view.sizes) else count} of the {ran} that ran"
    return f"The answer is {UNKNOWN}{where * (len(view.sizes) > 1)}."


def _of_rig(view: View, together: SizeVerdict) -> str:
    answers = {HOLDS: "It holds on this rig", BREAKS: "This rig breaks it"}
    open_ = "This rig hurts it, and may break it" if TOGETHER in view.harmful else None
    answer = answers.get(together.verdict) or open_ or "Not yet known whether it holds on this rig"
    answer += f": {words.success(together.rate)}% success"
    if together.nominal:
        answer += f", against {words.success(together.nominal)}% with no fault"
    return answer


def _at(sizes: Sequence[str]) -> str:
    if len(sizes) > 2:
        return f" over {len(sizes)} sizes"
    return f" at {' and at '.join(sizes)}" if any(sizes) else ""


def _named(axes: Sequence[str]) -> str:
    names = [words.in_sentence(axis) for axis in axes[:WORST_SHOWN]]
    rest = len(axes) - len(names)
    return listing(names + [words.counted(rest, "other fault")] * bool(rest))
