"""A user's own rig: any faults together, each of a fixed size or drawn from a range."""

import dataclasses
import math
import os
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from libero_rig._support import noise
from libero_rig._support.files import naming
from libero_rig._support.host import PLUGINS_VARIABLE
from libero_rig.errors import InputError, require_name
from libero_rig.faults.base import TIMING, Fault, is_built_in, steps_per_second
from libero_rig.faults.digest import code_digest
from libero_rig.faults.inference import delaying_replies
from libero_rig.faults.plugins import checked_tables, read_tables
from libero_rig.suites import SUITES, suite_named

Range = tuple[float, float]
# A rig file, or a dict of the same tables.
RigSource = Path | str | Mapping[str, Any]


@dataclass(frozen=True)
class StatedFault:
    """One table of a rig file: a fault, with the range of each of its sizes."""

    kind: type[Fault]
    sizes: Mapping[str, Range]
    # The parts of its direction that the file fixes. The rest go by the start, as in the benchmark.
    direction: Mapping[str, Any]
    # Whether odd starts take the negative of the size.
    alternates: bool
    # The ranges of `from_s` and `over_s`, where they are not zero.
    timing: Mapping[str, Range] = dataclasses.field(default_factory=dict)

    @property
    def axis(self) -> str:
        """The name of the fault's axis."""
        return self.kind.axis

    @classmethod
    def from_text(cls, text: str, drawn: Fault) -> "StatedFault":
        """Read what `str` wrote, given a fault that is said to be drawn from it.

        It raises ValueError if the text is not of that form, or fixes another direction.
        """
        words = dict(word.partition("=")[::2] for word in text.split(" ")[1:])
        if "code" in words and is_built_in(type(drawn)):
            raise InputError(
                f"This {drawn.axis} is a user's own fault, and not the built-in one. "
                f"Name its file in {PLUGINS_VARIABLE}."
            )
        sizes: dict[str, Range] = {}
        timing: dict[str, Range] = {}
        direction = {}
        for name in (field.name for field in dataclasses.fields(drawn) if field.name in words):
            if name in drawn.limits or name in TIMING:
                low, _, high = words[name].removeprefix("±").partition("..")
                (timing if name in TIMING else sizes)[name] = float(low), float(high or low)
            else:
                direction[name] = getattr(drawn, name)
        stated = cls(type(drawn), sizes, direction, "=±" in text and drawn.signed, timing)
        if not sizes or str(stated).partition(" code=")[0] != text.partition(" code=")[0]:
            raise ValueError(f"its {drawn.axis} is not the one that its variant names")
        return stated

    def draw(self, seed: int, direction: int) -> Fault:
        """Return the fault of the episode that has this noise seed and direction."""
        return self._at(lambda name: noise.uniform(seed, f"{self.axis}.{name}"), direction)

    def extreme(self, end: int, direction: int = 0) -> Fault:
        """Return the fault at the low end (0) or the high end (1) of each range."""
        return self._at(lambda _: end, direction)

    def _at(self, share_of: Callable[[str], float], direction: int) -> Fault:
        sizes, timing = (
            {k: min(low + (high - low) * share_of(k), high) for k, (low, high) in ranges.items()}
            for ranges in (self.sizes, self.timing)
        )
        directed = self.kind.directed(sizes if self.alternates else {}, direction)
        written = {} if self.alternates else sizes
        return dataclasses.replace(directed, **written, **timing, **self.direction)

    def __str__(self) -> str:
        """Return a text that tells apart any two that could give different episodes."""
        parts = [self.axis]
        parts += [f"{k}={'±' * self.alternates}{_text(size)}" for k, size in self.sizes.items()]
        parts += [f"{name}={value}".replace(" ", "") for name, value in self.direction.items()]
        parts += [f"{name}={_text(seconds)}" for name, seconds in self.timing.items()]
        return " ".join(parts + [f"code={digest}" for digest in [code_digest(self.kind)] if digest])


@dataclass(frozen=True)
class RigFile:
    """A rig file: several faults that act together."""

    name: str
    # In the order of their axes' names.
    faults: tuple[StatedFault, ...]

    @property
    def suites(self) -> tuple[str, ...]:
        """The suites on which all its faults exist."""
        return tuple(s for s in SUITES if all(s in f.kind.suites for f in self.faults))

    def require_suite(self, suite: str) -> None:
        """Raise `InputError` unless all its faults exist on this suite."""
        for fault in self.faults:
            fault.kind.require_any_of([suite_named(suite).name])

    def require_onsets_within(self, limit_s: float) -> None:
        """Raise `InputError` if a fault can't begin in an episode of this length."""
        for fault in self.faults:
            if (earliest_s := fault.extreme(0).from_s) >= limit_s:
                raise InputError(
                    f"{fault.axis} begins at {earliest_s:g} s, and an episode ends by "
                    f"{limit_s:g} s, so every policy would survive it. Give an earlier from_s."
                )

    def draw(self, seed: int, direction: int) -> tuple[Fault, ...]:
        """Return the faults of one episode. Each is drawn alike whichever others are there."""
        return tuple(fault.draw(seed, direction) for fault in self.faults)


def load_rig(source: RigSource) -> RigFile:
    """Read and check a rig file or a dict of its tables, after loading the plug-ins it lists."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        tables, kinds = read_tables(path, example="hz = 15")
    else:
        path, hint = Path("rig"), 'Give a file, or a dict such as {"control_rate": {"hz": 15}}.'
        if not isinstance(given := as_toml_values(source), dict):
            raise InputError(f"`rig` can't be a {type(source).__name__}. {hint}")
        tables, kinds = checked_tables(given, path, hint)
    with naming(path):
        faults = tuple(_stated(kinds[axis], tables[axis]) for axis in sorted(tables))
        largest = [fault.extreme(1) for fault in faults]
        _require_a_late_step(largest)
        if len({fault.overlaps_replies for fault in delaying_replies(largest)}) > 1:
            axes = " and ".join(fault.axis for fault in delaying_replies(largest))
            raise InputError(f"An arm either waits for a reply or runs on. Keep one of {axes}.")
    return RigFile(path.stem, faults)


def as_toml_values(value: Any) -> Any:
    """Return a copy of a rig's dict with the types that TOML gives in place of NumPy's."""
    if isinstance(value, Mapping):
        return {str(key): as_toml_values(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [as_toml_values(member) for member in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _require_a_late_step(largest: list[Fault]) -> None:
    """Refuse a latency that rounds to no step, which every policy would survive."""
    hz = steps_per_second(largest)
    for delay_s in (fault.command_delay_s for fault in largest):
        if delay_s and not round(delay_s * hz):
            raise InputError(
                f"A latency of {1000 * delay_s:g} ms changes nothing at {hz:g} Hz, because "
                f"commands are late by whole steps. Give more than {500 / hz:g} ms, "
                "or leave it out."
            )


def _stated(fault: type[Fault], table: Mapping[str, Any]) -> StatedFault:
    axis = fault.axis
    kinds: dict[str, Any] = typing.get_type_hints(fault)
    kinds = {f.name: kinds[f.name] for f in dataclasses.fields(fault) if f.name not in TIMING}
    kinds |= dict.fromkeys([*fault.limits, *TIMING], float | Range)
    kinds |= {"sign": Literal["+", "-"]} if fault.signed else {}
    if "level" in table and "level" not in kinds:
        raise InputError(
            f"[{axis}] takes a size, and no level. Give it {' or '.join(fault.limits)}: "
            f"`libero-rig faults {axis}` lists those of each level."
        )
    for key in table:
        require_name(f"key of {axis}", key, kinds)
    values = {key: _value(axis, key, table[key], kinds[key]) for key in kinds if key in table}
    sign = values.pop("sign", None)
    sizes = {key: _range(values.pop(key), sign) for key in fault.limits if key in values}
    if not sizes:
        raise InputError(f"[{axis}] has no size. Give it {' or '.join(fault.limits)}.")
    if sign and any(min(_range(table[key], None)) < 0 for key in sizes):
        raise InputError(f"[{axis}] has both a sign and a negative size. Keep one of them.")
    timing = {key: _range(values.pop(key), None) for key in TIMING if key in values}
    timing = {key: ends for key, ends in timing.items() if any(ends)}
    either_sign = fault.signed and not (sign or fault.as_written)
    alternates = either_sign and all(low >= 0 for low, _ in sizes.values())
    stated = StatedFault(fault, sizes, values, alternates, timing)
    for end in (0, 1):
        for direction in range(1 + alternates):
            # Called outright, since a user's class may have its own check in place of this one.
            Fault.__post_init__(stated.extreme(end, direction))
    return stated


def _value(axis: str, key: str, given: Any, kind: Any) -> Any:
    try:
        value = msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{axis} can't have {key} = {str(given)[:40]!r} ({error}). "
            "Give a size as a plain number or [low, high], with its unit in the key."
        ) from None
    numbers = [n for n in (value if isinstance(value, tuple) else [value]) if isinstance(n, float)]
    if not all(map(math.isfinite, numbers)) or (len(numbers) >= 3 and not any(numbers)):
        raise InputError(f"{axis} can't have {key} = {given}. Give a finite size or a direction.")
    return value


def _range(size: Any, sign: str | None) -> Range:
    ends = [
        -end if sign == "-" else end for end in (size if isinstance(size, tuple | list) else [size])
    ]
    return min(ends), max(ends)


def _text(ends: Range) -> str:
    return "..".join(repr(float(end)).removesuffix(".0") for end in dict.fromkeys(ends))
