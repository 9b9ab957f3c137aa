"""What the findings on a folder's episodes, and the episodes that it lacks, leave of its score."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from scipy.special import bdtrc

from libero_rig.conditions import Condition
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Row, key_columns
from libero_rig.spec import EpisodeKey
from libero_rig.studies.verification.reproduce import Finding
from libero_rig.suites import Suite

# Of the episodes that rounding moves, the share whose outcome an honest run may have out of this
# machine's reach. The manual gives the measured one.
HONEST_SHARE = 0.05
# How often a run at that share is refused by chance.
FALSE_ALARM = 1e-3


@dataclass
class Assessment:
    """Counts the findings on one folder."""

    verdicts: Counter[str] = field(default_factory=Counter)
    # The benchmark's own episodes, by whether each is a stored success and whether confirmed.
    own: Counter[tuple[bool, bool]] = field(default_factory=Counter)
    # The unreproduced episodes whose outcome no nudge to the start led to either.
    out_of_reach: int = 0

    def add(self, row: Row, finding: Finding) -> None:
        """Count one episode."""
        self.verdicts[finding.verdict] += 1
        self.out_of_reach += finding.verdict == "unreproduced" and not finding.within_reach
        if not row.variant:
            self.own[row.success, finding.confirmed] += 1

    @property
    def success_bounds(self) -> tuple[float, float, float]:
        """The stored share of successes, and the least and most that the confirmed ones allow."""
        own, count = self.own, self.own.total()
        stored = own[True, True] + own[True, False]
        return stored / count, own[True, True] / count, 1 - own[False, True] / count

    @property
    def confirmed(self) -> int:
        """How many episodes reached their stored outcome here."""
        return self.verdicts["exact"] + self.verdicts["reproduced"]

    @property
    def moved(self) -> int:
        """How many episodes rounding has moved. Exact ones earn no allowance for others."""
        return self.verdicts["reproduced"] + self.verdicts["unreproduced"]

    @property
    def too_many_unreproduced(self) -> bool:
        """Whether more outcomes are out of reach here than an honest run's rounding explains."""
        return bool(bdtrc(self.out_of_reach - 1, self.moved, HONEST_SHARE) < FALSE_ALARM)


def without_score(folder: RunFolder) -> list[EpisodeKey]:
    """Return the episodes that a folder should hold with a score, and doesn't.

    Those are its errors, what its runs were asked for, and what its other episodes imply, since
    the record of what was asked can be edited too.
    """
    rows, due = list(folder.rows()), set(folder.asked_for())
    selections = {session.id: session.selection for session in folder.sessions()}
    for variant, session in {(r.variant, r.session) for r in rows}:
        if Condition(variant=variant).kind == "rig" and (selection := selections.get(session)):
            due |= {key._replace(variant=variant) for key in folder.manifest.keys(selection)}
    # Only a run on a budget leaves gaps between starts, and the tolerance search picks its own.
    last_starts: dict[EpisodeKey, int] = defaultdict(int)
    for row in rows:
        if row.key not in due and row.key.condition.kind != "tolerance":
            first = row.key.under(row.key.condition.group()[0])._replace(start=0)
            last_starts[first] = max(last_starts[first], min(row.start, Suite.starts[-1]))
    due |= {first._replace(start=k) for first, n in last_starts.items() for k in range(n + 1)}
    due = {key.under(part) for key in due for part in key.condition.group()}
    due |= {row.key for row in rows}
    return sorted(due - {row.key for row in rows if row.scored}, key=key_columns)
