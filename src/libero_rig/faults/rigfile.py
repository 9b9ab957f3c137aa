"""A user's own rig: any faults together, each of a fixed size or drawn from a range."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from libero_rig import noise
from libero_rig.errors import InputError, require_name
from libero_rig.faults.base import FAULTS, Fault
from libero_rig.faults.plugins import plugin_digest
from libero_rig.faults.tables import read_tables
from libero_rig.files import naming
from libero_rig.suites import SUITES

Range = tuple[float, float]


@dataclass(frozen=True)
class StatedFault:
    axis: str
    sizes: Mapping[str, Range]
    # The parts of its direction that the file fixes. The rest go by the start, as in the benchmark.
    direction: Mapping[str, Any]
    # Whether odd starts take the negative of the size.
    alternates: bool

    def draw(self, seed: int, direction: int) -> Fault:
        sizes = {
            name: low + (high - low) * noise.uniform(seed, f"{self.axis}.{name}")
            for name, (low, high) in self.sizes.items()
        }
        directed = FAULTS[self.axis].directed(sizes if self.alternates else {}, direction)
        return dataclasses.replace(directed, **{} if self.alternates else sizes, **self.direction)

    def __str__(self) -> str:
        """Tells apart any two that could give different episodes."""
        parts = [self.axis]
        for name, (low, high) in self.sizes.items():
            size = _number(low) if low == high else f"{_number(low)}..{_number(high)}"
            parts.append(f"{name}={'±' * self.alternates}{size}")
        parts += [f"{name}={value}".replace(" ", "") for name, value in self.direction.items()]
        return " ".join(
            parts + [f"code={digest}" for digest in [plugin_digest(self.axis)] if digest]
        )


@dataclass(frozen=True)
class RigFile:
    name: str
    # In the order of their axes' names.
    faults: tuple[StatedFault, ...]

    @property
    def suites(self) -> tuple[str, ...]:
        """Those on which all its faults exist."""
        return tuple(s for s in SUITES if all(s in FAULTS[f.axis].suites for f in self.faults))

    def require_suite(self, suite: str) -> None:
        for fault in self.faults:
            FAULTS[fault.axis].require_any_of([require_name("suite", suite, SUITES)])

    def draw(self, seed: int, direction: int) -> tuple[Fault, ...]:
        """The faults of one episode. Each is drawn alike whichever others are there."""
        return tuple(fault.draw(seed, direction) for fault in self.faults)


def load_rig(path: Path | str) -> RigFile:
    path = Path(path).expanduser()
    tables = read_tables(path, example="hz = 15")
    with naming(path):
        return RigFile(path.stem, tuple(_stated(axis, tables[axis]) for axis in sorted(tables)))


def _stated(axis: str, table: Mapping[str, Any]) -> StatedFault:
    fault = FAULTS[axis]
    kinds: dict[str, Any] = typing.get_type_hints(fault)
    kinds = {field.name: kinds[field.name] for field in dataclasses.fields(fault)}
    kinds |= dict.fromkeys(fault.limits, float | Range)
    kinds |= {"sign": Literal["+", "-"]} if fault.signed else {}
    for key in table:
        require_name(f"key or unit of {axis}", key, kinds)
    values = {key: _value(axis, key, table[key], kinds[key]) for key in kinds if key in table}
    sign = values.pop("sign", None)
    sizes = {key: _range(values.pop(key), sign) for key in fault.limits if key in values}
    if not sizes:
        raise InputError(f"[{axis}] has no size. Give it {' or '.join(fault.limits)}.")
    if sign and any(min(_range(table[key], None)) < 0 for key in sizes):
        raise InputError(f"[{axis}] has both a sign and a negative size. Keep one of them.")
    alternates = fault.signed and not sign and all(low >= 0 for low, _ in sizes.values())
    for end in (0, 1):
        for direction in range(1 + alternates):
            fault.directed({key: ends[end] for key, ends in sizes.items()}, direction)
    return StatedFault(axis, sizes, values, alternates)


def _value(axis: str, key: str, given: Any, kind: Any) -> Any:
    try:
        value = msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{axis} can't have {key} = {str(given)[:40]!r} ({error}). "
            "Give a size as a plain number or [low, high], with its unit in the key."
        ) from None
    numbers = [n for n in (value if isinstance(value, tuple) else [value]) if isinstance(n, float)]
    if not all(map(math.isfinite, numbers)) or (len(numbers) == 3 and not any(numbers)):
        raise InputError(f"{axis} can't have {key} = {given}. Give a finite size or a direction.")
    return value


def _range(size: Any, sign: str | None) -> Range:
    ends = [
        -end if sign == "-" else end for end in (size if isinstance(size, tuple | list) else [size])
    ]
    return min(ends), max(ends)


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
