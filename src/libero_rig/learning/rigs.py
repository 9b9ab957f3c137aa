"""Rigs for training: the benchmark's kinds of fault, at sizes and in directions of their own."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from libero_rig.analysis.sizes import SIGNS, size_label
from libero_rig.errors import InputError, require_index, require_name
from libero_rig.faults import Fault, Ladders
from libero_rig.faults.rigfile import RigFile
from libero_rig.suites import DIRECTIONS, LEVELS

# Directions are scattered around the benchmark's eight, which keep the arm and cameras clear.
VECTOR_SCATTER = 0.3
HEADING_SCATTER_DEGREES = 22.5


@dataclass(frozen=True)
class FileRigs:
    """A rig file's faults, all present in every demonstration."""

    file: RigFile

    def draw(self, seed: int) -> tuple[Fault, ...]:
        """Return the faults of the demonstration that has this seed."""
        return self.file.draw(seed, seed % len(DIRECTIONS))

    def harshest(self) -> list[Fault]:
        """Return each fault at the top of its range."""
        return [fault.extreme(1) for fault in self.file.faults]

    def described(self) -> Any:
        """Return plain data that is equal for any two that draw the same rigs."""
        return [str(fault) for fault in self.file.faults]


@dataclass(frozen=True)
class LadderRigs:
    """Each axis is faulty with probability `chance`, by any amount up to that of `level`."""

    ladders: Ladders
    axes: Sequence[str]
    level: int
    chance: float

    def __post_init__(self) -> None:
        for axis in self.axes:
            require_name("axis", axis, self.ladders.by_axis)
        require_index("level", self.level, LEVELS)
        _require_chance(self.chance)

    def draw(self, seed: int) -> tuple[Fault, ...]:
        """Return the faults of the demonstration that has this seed."""
        rng = np.random.default_rng(seed)
        chosen = [axis for axis in sorted(set(self.axes)) if rng.random() < self.chance]
        return tuple(self._fault(axis, rng) for axis in chosen)

    def harshest(self) -> list[Fault]:
        """Return each fault at the highest level that is drawn."""
        return [self.ladders.fault(axis, self.level, 0) for axis in self.axes]

    def described(self) -> Any:
        """Return plain data that is equal for any two that draw the same rigs."""
        ladders = {axis: self.ladders.by_axis[axis] for axis in self.axes}
        return {"ladders": ladders, "level": self.level, "chance": self.chance}

    def _fault(self, axis: str, rng: np.random.Generator) -> Fault:
        kind, severity = self.ladders.faults[axis], rng.uniform(0, self.level)
        magnitudes = {
            field: float(np.interp(severity, [0, *LEVELS], [getattr(kind, field), *rungs]))
            for field, rungs in self.ladders.by_axis[axis].items()
        }
        return _scattered(kind.directed(magnitudes, int(rng.choice(DIRECTIONS))), rng)


@dataclass(frozen=True)
class AimedFault:
    """The sizes of one fault, on one side of nominal, at which a policy needs practice."""

    kind: type[Fault]
    # For each field, its signed values from the mildest size to the harshest.
    rungs: Mapping[str, Sequence[float]]
    # The remainder by 2 of the benchmark's directions that have this side, or None for all.
    parity: int | None

    def __str__(self) -> str:
        mildest, harshest = ({name: v[end] for name, v in self.rungs.items()} for end in (0, -1))
        sign = SIGNS[next(iter(harshest.values())) < 0] if self.kind.signed else ""
        first = size_label(self.kind, mildest, sign) if any(mildest.values()) else "0"
        name = self.kind.axis.replace("_", " ")
        return f"{name} from {first} to {size_label(self.kind, harshest, sign)}"

    def at(self, share: float, direction: int) -> Fault:
        """Return the fault that is this share of the way from the mildest rung to the harshest."""
        sizes: dict[str, Any] = {
            field: float(np.interp(share, np.linspace(0, 1, len(rungs)), rungs))
            for field, rungs in self.rungs.items()
        }
        return dataclasses.replace(self.kind.directed({}, direction), **sizes)


@dataclass(frozen=True)
class AimedRigs:
    """With probability `chance`, a rig has the fault of one target, and otherwise none."""

    targets: Sequence[AimedFault]
    chance: float

    def __post_init__(self) -> None:
        _require_chance(self.chance)

    def draw(self, seed: int) -> tuple[Fault, ...]:
        """Return the faults of the demonstration that has this seed."""
        rng = np.random.default_rng(seed)
        if rng.random() >= self.chance:
            return ()
        target = self.targets[int(rng.integers(len(self.targets)))]
        direction = rng.choice([d for d in DIRECTIONS if target.parity in (None, d % 2)])
        return (_scattered(target.at(rng.random(), int(direction)), rng),)

    def harshest(self) -> list[Fault]:
        """Return each target's fault at its harshest."""
        return [target.at(1, target.parity or 0) for target in self.targets]

    def described(self) -> Any:
        """Return plain data that is equal for any two that draw the same rigs."""
        targets = [{"axis": target.kind.axis, **target.rungs} for target in self.targets]
        return {"aim": targets, "chance": self.chance}


Rigs = FileRigs | LadderRigs | AimedRigs


def _require_chance(chance: float) -> None:
    if not 0 < chance <= 1:
        raise InputError(f"`chance` can't be {chance:g}. Give a value above 0, up to 1.")


def _scattered(fault: Fault, rng: np.random.Generator) -> Fault:
    changes: dict[str, Any] = {}
    for field in fault.directions[0]:
        value = getattr(fault, field)
        if isinstance(value, tuple):
            vector = rng.normal(value, VECTOR_SCATTER * np.linalg.norm(value))
            changes[field] = tuple(vector.tolist())
        elif field == "heading_degrees":
            changes[field] = value + HEADING_SCATTER_DEGREES * rng.uniform(-1, 1)
    return dataclasses.replace(fault, **changes)
