"""Puts what a diagnostic measured into tables, a figure and plain sentences."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import singledispatch
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from rich.console import RenderableType

from libero_rig._support.plain import readable_json
from libero_rig._support.text import printable
from libero_rig.analysis import Estimate, rate
from libero_rig.analysis.phrases import points, with_interval
from libero_rig.faults.control import ActuationLatency, ControllerNoise, ProprioNoise
from libero_rig.report.terminal import text_table
from libero_rig.report.words import counted
from libero_rig.studies.diagnostics import Diagnosis
from libero_rig.studies.diagnostics import control_rate as ways
from libero_rig.studies.diagnostics.control_rate import ControlRateDiagnosis
from libero_rig.studies.diagnostics.first_action import FirstActionDiagnosis
from libero_rig.studies.diagnostics.unscored import SweepDiagnosis
from libero_rig.suites import NOMINAL_HZ

WAY_NAMES = {
    ways.AS_SCORED: "As scored",
    ways.SAME_STEPS: "Steps frozen",
    ways.SAME_INTERVAL: "Interval frozen",
    ways.WHOLE_CHUNKS: "Whole chunks",
}
AXIS_NAMES = {
    ControllerNoise.axis: "Noise in the controller",
    ProprioNoise.axis: "Noise in the report",
    ActuationLatency.axis: "Latency",
}
# The title of a sweep of each axis, and what its sizes are.
SWEEP_TITLES = {
    ControllerNoise.axis: ("Noise inside the controller's loop", "Standard deviation"),
    ActuationLatency.axis: ("Actuation latency", "Delay"),
}


class TitledTable(NamedTuple):
    """Rows of cells under their columns' names."""

    title: str
    columns: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class LineChart:
    """Lines over named places along x."""

    x_label: str
    y_label: str
    places: list[str]
    lines: dict[str, list[Estimate]]
    # Whether y is a rate, drawn from 0 to 100%.
    is_rate: bool = True

    @property
    def top(self) -> float:
        """The end of the y axis: a round number that holds every interval."""
        highest = max(point.high for line in self.lines.values() for point in line)
        if self.is_rate or not highest > 0:
            return 1.0
        decade = 10.0 ** math.floor(math.log10(highest))
        return next(step * decade for step in (1, 2, 4, 6, 8, 10) if step * decade >= highest)


@dataclass(frozen=True)
class WriteUp:
    """A diagnosis as a reader sees it. The fields are the keys of its JSON."""

    title: str
    policy: str
    findings: dict[str, Any]
    reading: list[str]
    tables: list[TitledTable]
    figure: LineChart

    def summary(self) -> Iterator[RenderableType]:
        """Yield each table under its title, and then the reading."""
        for table in self.tables:
            yield from (table.title, text_table(table.columns, table.rows), "")
        yield from self.reading

    def svg(self) -> bytes:
        """Return the figure."""
        text = Path(__file__).with_name("templates").joinpath("diagnosis.svg").read_text("utf-8")
        template = jinja2.Template(text, autoescape=True, trim_blocks=True)
        policy = printable(self.policy)
        return template.render(title=self.title, policy=policy, figure=self.figure).encode()

    def json(self) -> bytes:
        """Return all of it as JSON."""
        return readable_json(self)


@singledispatch
def write_up(found: Diagnosis) -> WriteUp:
    """Return the tables, the figure and the sentences of a diagnosis."""
    raise TypeError(f"Nothing words a {type(found).__name__}.")


@write_up.register
def _of_control_rate(found: ControlRateDiagnosis) -> WriteUp:
    places = [f"{at.hz:g} Hz" for at in found.motion.values()]
    lines = {WAY_NAMES[w]: [rate(own[n]) for n in found.motion] for w, own in found.success.items()}
    success = [
        [place, *(with_interval(line[index], digits=0) for line in lines.values())]
        for index, place in enumerate(places)
    ]
    nominal = found.motion[0]
    speeds = {
        n: f"{at.top_speed_m_s / nominal.top_speed_m_s:.0%}" for n, at in found.motion.items()
    }
    motion = [
        [place, f"{100 * at.travel_m:.2f} cm", f"{100 * at.top_speed_m_s:.1f} cm/s", speeds[level]]
        for place, (level, at) in zip(places, found.motion.items(), strict=True)
    ]
    reading = [*(_loss_reading(found, n) for n in found.motion if n), _chunk_reading(found)]
    slowest, *_, fastest = found.motion
    reading += [
        f"At {at.hz:g} Hz its first chunk moves the hand {100 * at.travel_m:.1f} cm, against "
        f"{100 * nominal.travel_m:.1f} cm at {NOMINAL_HZ:g} Hz, and the arm has {speeds[level]} of "
        "its top speed."
        for level, at in found.motion.items()
        if level and level in (slowest, fastest)
    ]
    tables = [
        TitledTable("Success", ["Rate", *lines], success),
        TitledTable(
            "Motion", ["Rate", "Travel in the first chunk", "Top speed", "Of nominal"], motion
        ),
    ]
    figure = LineChart("Control rate", "Success", places, lines)
    return WriteUp("Control rate", found.policy, found.findings, reading, tables, figure)


def _loss_reading(found: ControlRateDiagnosis, level: int) -> str:
    hz, loss = found.motion[level].hz, found.loss(level)
    change = points(Estimate(-loss.value, -loss.high, -loss.low), digits=0)
    if not (shares := found.shares(level)):
        return f"At {hz:g} Hz no loss is shown: success changes by {change} points."
    blind = "acts blind for too long" if hz < NOMINAL_HZ else "looks again too soon"
    words = {
        "time_limit": ("runs out of steps", "count of steps"),
        "query_interval": (blind, "time between queries"),
    }
    sentences = [f"At {hz:g} Hz success changes by {change} points."]
    for cause, (blame, cure) in words.items():
        gain = points(found.gain(ways.CURES[cause], level), digits=0)
        sentences.append(
            f"The policy {blame}: the nominal {cure} wins back {shares[cause]:.0%} of the loss, "
            f"or {gain} points."
            if cause in found.causes(level)
            else f"The nominal {cure} is not shown to help: {gain} points."
        )
    return " ".join(sentences)


def _chunk_reading(found: ControlRateDiagnosis) -> str:
    if ways.WHOLE_CHUNKS not in found.success:
        return "All of each chunk that this policy gives is already run."
    harmed = (at for n, at in found.motion.items() if found.gain(ways.WHOLE_CHUNKS, n).high < 0)
    if rates := ", ".join(f"{at.hz:g} Hz" for at in harmed):
        return f"Whole chunks cost success at {rates}: there it relies on replanning."
    return "Running whole chunks is not shown to cost success at any rate."


@write_up.register
def _of_first_action(found: FirstActionDiagnosis) -> WriteUp:
    sizes = {level: _size(found, ProprioNoise.axis, level) for level in found.changes}
    rows = [
        [
            sizes[level] if level else "none (asked again)",
            f"{mean.value:.3g}" + f" ({mean.low:.3g} to {mean.high:.3g})" * (found.starts > 1),
        ]
        for level, mean in found.changes.items()
    ]
    reading = [
        _dependence_reading(found),
        f"Over {counted(found.starts, 'start')}, the first action's six motion values have a mean "
        f"norm of {found.mean_norm:.3g}.",
    ]
    table = TitledTable("Change in the first action", ["Noise", "Mean norm"], rows)
    places = [size.removeprefix("σ ") for size in sizes.values()]
    lines = {"Mean norm": list(found.changes.values())}
    figure = LineChart("Standard deviation of the noise", table.title, places, lines, is_rate=False)
    title = "First action under corrupted state"
    return WriteUp(title, found.policy, found.findings, reading, [table], figure)


def _dependence_reading(found: FirstActionDiagnosis) -> str:
    harshest = _size(found, ProprioNoise.axis, level := max(found.changes))
    if found.verdict == "ignores":
        return f"The policy ignores the arm's pose: its first action is the same at {harshest}."
    figures = f"its first action changes by {found.changes[level].value:.3g} at {harshest}"
    if repeated := found.changes[0].value:
        figures += f", and by {repeated:.3g} when merely asked again"
    if found.p is not None:
        figures += f" (p = {found.p:.2g})"
    if found.verdict == "reads":
        return f"The policy reads the arm's pose: {figures}."
    advice = (
        "More starts would show a smaller effect."
        if found.p
        else "That takes more starts to judge."
    )
    return f"The policy is random, and is not shown to read the arm's pose: {figures}. {advice}"


@write_up.register
def _of_sweep(found: SweepDiagnosis) -> WriteUp:
    studied = next(iter(found.success))
    title, quantity = SWEEP_TITLES[studied]
    sizes = {axis: [_size(found, axis, n) for n in own] for axis, own in found.success.items()}
    tables, lines = [], {}
    for axis, own in found.success.items():
        rates = list(map(rate, own.values()))
        rows = [
            [size, with_interval(success, digits=0), points(found.change(axis, n)) if n else ""]
            for n, size, success in zip(own, sizes[axis], rates, strict=True)
        ]
        tables.append(TitledTable(AXIS_NAMES[axis], [quantity, "Success", "Change, points"], rows))
        # A user's ladders may size two axes apart, and then they share no x axis.
        if sizes[axis] == sizes[studied]:
            lines[AXIS_NAMES[axis]] = rates
    reading = [_sweep_reading(found, axis) for axis in found.success]
    if not found.success[studied][0].mean:
        reading = [
            "The policy never succeeds on the nominal rig here, so no fault can cost it more."
        ]
    places = [size.removeprefix("σ ") for size in sizes[studied]]
    figure = LineChart(quantity, "Success", places, lines)
    return WriteUp(title, found.policy, found.findings, reading, tables, figure)


def _sweep_reading(found: SweepDiagnosis, axis: str) -> str:
    name, own, level = AXIS_NAMES[axis], found.success[axis], found.first_harmful_level(axis)
    if level is None:
        return (
            f"{name}: no loss is shown at {_size(found, axis, max(own))}, where success "
            f"changes by {points(found.change(axis, max(own)))} points."
        )
    return (
        f"{name} is first shown to cost success at {_size(found, axis, level)}: "
        f"{own[level].mean:.0%}, against {own[0].mean:.0%} without it."
    )


def _size(found: Diagnosis, axis: str, level: int) -> str:
    return found.ladders.label(axis, level) if level else "none"
