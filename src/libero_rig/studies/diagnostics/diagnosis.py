"""What the result of every diagnostic has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from libero_rig.faults import Ladders


@dataclass(frozen=True)
class Diagnosis(ABC):
    """What one diagnostic measured of one policy. `report.diagnostics` puts it into words."""

    policy: str
    # They give the size of each level that the result speaks of.
    ladders: Ladders = field(repr=False)

    @property
    @abstractmethod
    def findings(self) -> dict[str, Any]:
        """The conclusion, for a program to read."""

    @property
    def reading(self) -> list[str]:
        """The conclusion in plain sentences."""
        from libero_rig.report.diagnostics import write_up

        return write_up(self).reading
