"""What an episode's stored actions do on this machine, and whether rounding explains a difference.

Only the actions, run from the true start, can confirm an outcome. Stored checkpoints can speak
against an episode and never for it.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from libero_rig.episode import Episode
from libero_rig.run.trace import Trace

# A gap is the largest difference in a position (m or rad), or in a speed times this.
SPEED_WEIGHT_S = 0.01
# The solver's last accelerations and the last torques are far larger and noisier than positions.
ACCELERATION_WEIGHT, TORQUE_WEIGHT = 1e-6, 1e-4
# A gap up to this is rounding without more ado: stock's own contacts part by as much.
CALM_GAP = 1e-4
# A wider one may be rounding if a nudge to the start of its stretch moves the end by 1/30 of it.
CHAOS_MARGIN = 30
NUDGES = (1e-12, 1e-9, 1e-7, 1e-6) * 24
# For the true start, where they stand in for another CPU's rounding.
START_NUDGES = (1e-12, 1e-9) * 12

# The step at which an episode ended early, and "success" or the flag that ended it.
Event = tuple[int, str]


class Finding(NamedTuple):
    """The verdict on one episode.

    An "exact" episode repeats bit for bit, and a "reproduced" one reaches its outcome by a path
    that rounding has moved. An "unreproduced" one ends otherwise here, which rounding could
    explain. A "mismatch" is not what its setup and actions give.
    """

    verdict: Literal["exact", "reproduced", "unreproduced", "mismatch"]
    reason: str = ""
    # How the actions ended on this machine, if they ended early.
    event: Event | None = None
    # Of an unreproduced one: whether its actions do reach its outcome from a nudged start.
    within_reach: bool = False
    # What to begin an `Episode` with, for the actions to take the path that was judged.
    narrows: bool = True

    @property
    def confirmed(self) -> bool:
        """Whether this machine reached the stored outcome, and nothing speaks against it."""
        return self.verdict in ("exact", "reproduced")


class _Ending(NamedTuple):
    event: Event | None
    checkpoint: np.ndarray


def reproduce(episode: Episode, trace: Trace, claim: Event | None) -> Finding:
    """Run a trace's actions in an episode that has just begun, and judge the claimed ending."""
    if _repeats(episode, trace, claim):
        return Finding("exact", event=claim)
    if _repeats(Episode(episode.spec, episode.rig, narrows=False), trace, claim):
        return Finding("exact", event=claim, narrows=False)

    episode = Episode(episode.spec, episode.rig)
    steps, start = trace.checkpoint_steps, episode.checkpoint()
    stretches = list(zip([0, *steps], steps, strict=False))
    claims = [*[None] * (len(steps) - 1), claim]
    stored = list(map(_Ending, claims, trace.checkpoints))
    found = [_run(episode, trace.actions[begin:end]) for begin, end in stretches]
    event = next((ending.event for ending in found if ending.event), None)
    origins, gauge = [start, *trace.checkpoints], _Gauge(episode)
    for (begin, end), origin, ours, theirs in zip(stretches, origins, found, stored, strict=False):
        if ours.event == theirs.event and (gauge.gaps(ours, theirs) <= CALM_GAP).all():
            continue
        if reason := _objection(episode, gauge, origin, trace.actions[:end], begin, theirs):
            return Finding("mismatch", reason, event)
    if _same_outcome(event, claim):
        return Finding("reproduced", event=event)
    nudged = _nudged(episode, start, trace.actions, 0, START_NUDGES)
    within_reach = any(_same_outcome(ending.event, claim) for ending in nudged)
    return Finding("unreproduced", _contrast(claim, event, steps[-1]), event, within_reach)


def _repeats(episode: Episode, trace: Trace, claim: Event | None) -> bool:
    """Return whether the actions give each stored state and the ending, bit for bit."""
    event, steps = None, trace.checkpoint_steps
    for begin, end, stored in zip([0, *steps], steps, trace.checkpoints, strict=False):
        ending = _run(episode, trace.actions[begin:end])
        if not np.array_equal(ending.checkpoint, stored, equal_nan=True):
            return False
        event = event or ending.event
    return event == claim


def _same_outcome(one: Event | None, other: Event | None) -> bool:
    return (one and one[1]) == (other and other[1])


def _nudged(
    episode: Episode, origin: np.ndarray, actions: np.ndarray, begin: int, sizes: Iterable[float]
) -> Iterator[_Ending]:
    """Run the actions from step `begin` on, once for each size of nudge to the state `origin`."""
    random = np.random.default_rng(0)
    for size in sizes:
        episode.resume(origin, actions[:begin])
        episode.rig.data.qpos += size * random.standard_normal(episode.rig.model.nq)
        yield _run(episode, actions[begin:])


def _run(episode: Episode, actions: np.ndarray) -> _Ending:
    event = (episode.steps, str(episode.flag)) if episode.flag else None
    for action in actions:
        episode.step(action)
        if not event and (episode.success or episode.flag):
            event = (episode.steps, episode.flag or "success")
    return _Ending(event, episode.checkpoint())


class _Gauge:
    """Measures gaps for the arm and for each object apart, so that one's chaos excuses no other."""

    def __init__(self, episode: Episode) -> None:
        model, rest = episode.rig.model, episode.rig.buffers.rest
        arm, memory = rest.dof_tree[0], np.concatenate(episode.rig.memories())
        # In the order of a checkpoint. Time is a part of its own, which no nudge moves.
        parts: list[tuple[Any, float]] = [
            ([model.ntree], 1.0),
            (rest.qpos_tree, 1.0),
            (rest.dof_tree, SPEED_WEIGHT_S),
            (rest.dof_tree, ACCELERATION_WEIGHT),
            ([arm] * model.nu, TORQUE_WEIGHT),
            ([arm] * len(memory), 1.0),
        ]
        trees = np.concatenate([trees for trees, _ in parts])
        self._weights = np.concatenate([np.full(len(trees), weight) for trees, weight in parts])
        self._members = [trees == tree for tree in range(model.ntree + 1)]

    def gaps(self, one: _Ending, other: _Ending) -> np.ndarray:
        """Return each part's gap. Two diverged states mean nothing, and so they have none."""
        if _diverged(one) and _diverged(other):
            return np.zeros(len(self._members))
        with np.errstate(all="ignore"):
            gaps = self._weights * np.abs(one.checkpoint - other.checkpoint)
        return np.array([gaps[members].max() for members in self._members])


def _objection(
    episode: Episode,
    gauge: _Gauge,
    origin: np.ndarray,
    actions: np.ndarray,
    begin: int,
    stored: _Ending,
) -> str:
    """Say why rounding can't lead from `origin` to `stored`, or return "" if it might."""
    endings = _nudged(episode, origin, actions, begin, (0.0, *NUDGES))
    plain = next(endings)
    gaps = gauge.gaps(plain, stored)
    near, possible = gaps <= CALM_GAP, plain.event == stored.event
    while not (near.all() and possible) and (nudged := next(endings, None)):
        possible |= nudged.event == stored.event
        near |= gauge.gaps(nudged, stored) <= CALM_GAP
        if not (_diverged(plain) or _diverged(nudged)):
            near |= gaps <= CHAOS_MARGIN * gauge.gaps(nudged, plain)
    if not possible:
        return _contrast(stored.event, plain.event, len(actions))
    if not near.all():
        widest = gaps[~near].max()
        return f"at step {len(actions)} its actions lead {widest:.2g} from the stored state"
    return ""


def _diverged(ending: _Ending) -> bool:
    return ending.event is not None and ending.event[1] == "diverged"


def _contrast(claim: Event | None, found: Event | None, step: int) -> str:
    claimed, simulated = (
        f"{event[1]} at step {event[0]}" if event else f"no success by step {step}"
        for event in (claim, found)
    )
    return f"it claims {claimed}, and its actions give {simulated}"
