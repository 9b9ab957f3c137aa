"""An axis as one or two dials: a single positive size that sets the fault."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from libero_rig.errors import require_name
from libero_rig.faults import FAULTS, Fault, Ladders, load_ladders

SIZES_ON_OFFER = 36
# The smallest size on offer, as a share of the ladder's smallest.
BELOW_LADDER = 0.5


@dataclass(frozen=True, eq=False)
class Dial:
    """Its size is how far the ladder's first field is from nominal; for a rate, in doublings."""

    axis: str
    # Empty where an axis has a single dial.
    side: str
    # +1 or −1: the way that the fields go from nominal.
    sense: int
    ladder: Mapping[str, list[float]]

    @cached_property
    def sizes(self) -> np.ndarray:
        rungs, fault = self._rungs, FAULTS[self.axis]
        reach = self._size_of(fault.limits[self._field][self.sense > 0] or math.inf)
        largest = min(max(rungs) * fault.searchable_to, abs(reach))
        return np.geomspace(min(rungs) * BELOW_LADDER, largest, SIZES_ON_OFFER)

    def magnitudes(self, size: float, digits: int = 3) -> dict[str, float]:
        """Other fields follow the first along the ladder, and in proportion beyond it."""
        fault, values = FAULTS[self.axis], {}
        if self._nominal:
            values[self._field] = self._nominal * 2 ** (self.sense * size)
        else:
            leading = self.ladder[self._field]
            order = np.argsort(leading)
            for name, rungs in self.ladder.items():
                along = np.interp(size, [0, *np.take(leading, order)], [0, *np.take(rungs, order)])
                values[name] = self.sense * along * max(1, size / max(leading))
        rounded = {name: float(f"{value:.{digits}g}") for name, value in values.items()}
        return {name: float(np.clip(value, *fault.limits[name])) for name, value in rounded.items()}

    def fault(self, size: float, direction: int) -> Fault:
        return dataclasses.replace(
            FAULTS[self.axis].directed({}, direction), **self.magnitudes(size)
        )

    def label(self, size: float) -> str:
        sign = {"+": "+", "−": "−"}.get(self.side, "")
        magnitudes = {name: abs(value) for name, value in self.magnitudes(size, digits=2).items()}
        return FAULTS[self.axis].label.format(**magnitudes).replace("±", sign)

    @property
    def _field(self) -> str:
        return next(iter(FAULTS[self.axis].limits))

    @property
    def _nominal(self) -> float:
        return float(getattr(FAULTS[self.axis](), self._field))

    @property
    def _rungs(self) -> list[float]:
        sizes = map(self._size_of, self.ladder[self._field])
        return [
            size for size in (map(abs, sizes) if FAULTS[self.axis].signed else sizes) if size > 0
        ]

    def _size_of(self, value: float) -> float:
        return self.sense * (math.log2(value / self._nominal) if self._nominal else value)


def dials_of(axis: str, ladders: Ladders | None = None) -> list[Dial]:
    table = (ladders or load_ladders()).table
    ladder = table[require_name("axis", axis, table)]
    sides = {"+": 1, "−": -1} if FAULTS[axis].signed else {"": 1}
    if Dial(axis, "", 1, ladder)._nominal:
        sides = {"slower": -1, "faster": 1}
    dials = (Dial(axis, side, sense, ladder) for side, sense in sides.items())
    return [dial for dial in dials if dial._rungs]
