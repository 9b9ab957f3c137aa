"""Names and numbers as a reader sees them."""

import re
from collections.abc import Collection, Sequence

from libero_rig._support.text import listing, printable
from libero_rig.analysis import Estimate, Rate
from libero_rig.analysis.findings import Count
from libero_rig.analysis.phrases import settled
from libero_rig.analysis.samples import Bounds
from libero_rig.analysis.sizes import size_label
from libero_rig.analysis.verdicts import BREAKS, HOLDS, UNKNOWN, SizeVerdict
from libero_rig.faults import Fault, Ladders
from libero_rig.suites import KNOWN_SUITES, is_suite

MARKS = {HOLDS: "✓", BREAKS: "✕", UNKNOWN: "?"}
_TITLES = {
    "camera_fov": "Camera field of view",
    "proprio_noise": "Proprioception noise",
    "jpeg": "JPEG",
    "nominal": "No fault",
    "all": "All suites",
}


def title(name: str) -> str:
    """Return the title of an axis or a suite."""
    if is_suite(name):
        return KNOWN_SUITES[name].title
    return _TITLES.get(name) or printable(name).replace("_", " ").capitalize()


def in_sentence(axis: str) -> str:
    """Return the title of an axis as it stands in the middle of a sentence."""
    name = title(axis)
    return name if name[:2].isupper() else name[0].lower() + name[1:]


def meaning(kind: type[Fault]) -> str:
    """Return what a fault is, from its docstring. A dataclass without one has its signature."""
    text = (kind.__doc__ or "").strip().partition("\n")[0]
    return "" if text.startswith(f"{kind.__name__}(") else printable(text)


def suites(names: Sequence[str]) -> str:
    """Name some suites, or count them if they are many."""
    return listing(list(map(title, names))) if len(names) < 3 else f"{len(names)} suites"


def size(ladders: Ladders, axis: str, level: int) -> str:
    """Return a level's size, with both of its signs if it has them."""
    return size_label(ladders.faults[axis], ladders.magnitudes(axis, level))


def percent(value: float, bounds: Bounds | None = None) -> str:
    """Return a whole percentage, or two for bounds. It reads 0 or 100 only where that is exact."""
    if bounds:
        return "–".join(map(percent, bounds))
    whole = round(100 * (value := settled(value)))
    return str(min(max(whole, 1), 99) if 0 < value < 1 else whole)


def success(found: Rate | Estimate) -> str:
    """Return a rate as a whole percentage, or its bounds where errors could move it."""
    return percent(found.rate if isinstance(found, Rate) else found.value, found.bounds)


def interval(found: Rate | Estimate, between: str = "–") -> str:
    """Return an interval's limits in whole percent, or in tenths where they are near 0 or 100."""
    limits = (100 * settled(limit) for limit in (found.low, found.high))
    return between.join(f"{round(x, 1 if round(x) in (0, 100) else 0) + 0:g}" for x in limits)


def share(value: float) -> str:
    """Return a threshold as the user gave it, such as "80%" or "97.5%"."""
    return f"{100 * value:g}%"


def p_value(p: float) -> str:
    """Return a p-value with as many digits as matter."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def counted(number: int, noun: str) -> str:
    """Return a number and its noun, as in "1 task" or "1,200 episodes"."""
    plural = re.sub(r"(?<=[^aeiou])y$", "ie", noun) + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def episodes_each(sizes: Sequence[SizeVerdict]) -> str:
    """Return how many episodes these sizes each have, as in "n = 80" or "n = 40–80"."""
    counts = sorted(size.episodes for size in sizes)
    return "n = " + "–".join(dict.fromkeys(f"{n:,}" for n in (counts[0], counts[-1])))


def tally(count: Count) -> str:
    """Say how many episodes were scored, and how many are missing or met an error."""
    parts = [f"{counted(count.scored, 'episode')} scored"]
    parts += [f"{count.missing:,} missing"] * bool(count.missing)
    parts += [f"{count.errors:,} ended in an error"] * bool(count.errors)
    parts += [f"{count.resampled:,} resampled after an error"] * bool(count.resampled)
    return ", ".join(parts)


def unbroken(size: str) -> str:
    """Return a size that wraps only between its quantities."""
    return re.sub(r"(?<=\d) (?=\w{1,5}\b)(?!(to|and|of|at|with)\b)", "\u00a0", size)


def marked_name(policy: str, privileged: Collection[str]) -> str:
    """Return a policy's name, marked if it is privileged."""
    return printable(policy) + " (privileged)" * (policy in privileged)


def levels(numbers: Sequence[int]) -> str:
    """Name some levels, as in "levels 1 to 5" or "levels 2 and 4"."""
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"levels {numbers[0]} to {numbers[-1]}"
    return f"level{'s' * (len(numbers) > 1)} {listing([str(number) for number in numbers])}"
