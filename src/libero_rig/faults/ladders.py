"""The size of each fault at each level."""

import hashlib
import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import msgspec

from libero_rig.errors import InputError, require_index, require_name
from libero_rig.faults.base import FAULTS, Fault
from libero_rig.suites import DIRECTIONS, LEVELS

BUILT_IN = Path(__file__).parents[1] / "data" / "ladders.toml"
MAX_FILE_BYTES = 64 * 1024

# Axis, then field, then its value at each level.
LadderTable = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Ladders:
    """A checked set of ladders. `table` is plain data, fit for JSON."""

    table: LadderTable

    def __post_init__(self) -> None:
        for axis, ladder in self.table.items():
            _check_shape(axis, ladder)
            for level in LEVELS:
                for direction in DIRECTIONS:
                    self.fault(axis, level, direction)

    @property
    def scored_axes(self) -> tuple[str, ...]:
        return tuple(axis for axis in self.table if FAULTS[axis].scored)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.table, sort_keys=True).encode()).hexdigest()

    def magnitudes(self, axis: str, level: int) -> dict[str, float]:
        ladder = self.table[require_name("axis", axis, self.table)]
        rung = require_index("level", level, LEVELS) - LEVELS[0]
        return {field: values[rung] for field, values in ladder.items()}

    def fault(self, axis: str, level: int, direction: int) -> Fault:
        magnitudes = self.magnitudes(axis, level)
        return FAULTS[axis].directed(magnitudes, direction)

    def label(self, axis: str, level: int) -> str:
        """The level in physical units, such as "±20%"."""
        magnitudes = self.magnitudes(axis, level)
        return FAULTS[axis].label.format(**magnitudes)


def load_ladders(path: Path | str | None = None) -> Ladders:
    """The built-in ladders, with those in the file at `path` in their place."""
    if path is None:
        return _built_in()
    return Ladders(_built_in().table | _read(Path(path)))


@cache
def _built_in() -> Ladders:
    return Ladders(_read(BUILT_IN))


def _read(path: Path) -> LadderTable:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES // 1024} KB")
        table = msgspec.convert(tomllib.loads(content.decode("utf-8-sig").lower()), LadderTable)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(
            f"Can't read ladders from {path}: {error}. It should be TOML in UTF-8, with tables "
            "such as [control_rate] and lines such as hz = [25, 10, 50, 5, 100]."
        ) from error
    if not table:
        raise InputError(f"{path} holds no ladder. Add a table such as [control_rate].")
    return table


def _check_shape(axis: str, ladder: Mapping[str, list[float]]) -> None:
    fields = FAULTS[require_name("axis", axis, FAULTS)].limits
    for field in ladder:
        require_name(f"key of {axis}", field, fields)
    for field in fields:
        if len(ladder.get(field, ())) != len(LEVELS):
            raise InputError(f"The ladder of {axis} needs {field} = [...] with five values.")
