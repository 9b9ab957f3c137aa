"""Confirm stored outcomes by simulating the stored actions again."""

import dataclasses
import itertools
import random
from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from libero_rig.episode import Episode, Settings
from libero_rig.errors import InputError, require_count
from libero_rig.manifest import VERSION, Manifest
from libero_rig.run.folder import RunFolder
from libero_rig.run.jobs import STRETCHES, Job
from libero_rig.run.platform import this_platform
from libero_rig.run.pool import in_parallel
from libero_rig.run.records import PackedTrace, Row, short_digest
from libero_rig.run.trace import Trace
from libero_rig.suites import ALL_TASKS, BUDGET_S
from libero_rig.tasks.scene import prepare_scenes
from libero_rig.text import one_line

# A gap is the largest difference in any position (m or rad), or in any speed times this.
SPEED_WEIGHT_S = 0.01
# A gap up to this is drift without more ado: stock's own contacts part by as much.
CALM_GAP = 1e-4
# A wider one is drift if a nudge to the start of the stretch moves its end by 1/30 of it.
CHAOS_MARGIN = 30
NUDGES = (1e-12, 1e-9, 1e-7, 1e-6) * 12


class Finding(NamedTuple):
    verdict: Literal["exact", "drift", "mismatch"]
    reason: str = ""
    # The widest gap that was put down to drift.
    gap: float = 0.0


class _Ending(NamedTuple):
    """How a stretch ended."""

    # The first step at which the goal held or a flag was raised, and which of them.
    event: tuple[int, str] | None
    state: np.ndarray
    checkpoint: np.ndarray


def verify(
    folder: RunFolder, *, workers: int | None = None, sample: int | None = None
) -> Iterator[tuple[Row, Finding]]:
    """A finding for each scored episode, or for a random `sample` of them, as they come."""
    manifest, settings = folder.manifest, _checked_settings(folder)
    rows = [row for row in folder.rows() if row.scored]
    if not rows:
        raise InputError(f"{folder.path} holds no scored episode. Run some first.")
    if require_count("sample", sample) and sample and sample < len(rows):
        rows = sorted(random.sample(rows, sample))
    prepare_scenes(sorted({(row.suite, row.task) for row in rows} & set(ALL_TASKS)))
    return in_parallel(
        partial(check_episode, manifest, settings),
        rows,
        lambda row: (row, *folder.packed_traces([row])),
        workers=workers,
        label="Verifying",
    )


def check_episode(
    manifest: Manifest, settings: Settings, stored: tuple[Row, PackedTrace | None]
) -> Finding:
    row, packed = stored
    try:
        if packed is None:
            raise ValueError("it has no actions")
        trace = Trace.unpack(packed)
        if trace.digest(row) != row.digest:
            raise ValueError("its outcome, actions or states were changed after it was stored")
        job = Job.from_setup(row.id, trace.setup)
        if not row.variant and job != Job(manifest.entry(row.key), settings):
            raise ValueError("its faults or settings are not those of the run's manifest")
        episode = job.begin()
        _check_shape(row, trace, episode)
        return _follow(row, trace, episode)
    except (ValueError, KeyError) as error:
        return Finding("mismatch", one_line(str(error)))


def _checked_settings(folder: RunFolder) -> Settings:
    run = folder.provenance
    try:
        settings = msgspec.convert(run.settings, Settings)
    except msgspec.ValidationError as error:
        raise InputError(f"{folder.path} has settings that can't be used: {error}.") from error
    budgets = {suite: settings.max_seconds or own for suite, own in BUDGET_S.items()}
    claimed = (run.manifest_version, run.manifest_digest, run.budget_s)
    if claimed != (VERSION, folder.manifest.digest(), budgets):
        raise InputError(
            f"{folder.path} names a manifest or a budget that its ladders and settings don't give "
            "here. Verify it with the release that made it."
        )
    return settings


def _check_shape(row: Row, trace: Trace, episode: Episode) -> None:
    steps = trace.checkpoint_steps
    in_order = all(a < b for a, b in itertools.pairwise([-1, *steps]))
    fits = trace.checkpoints.shape[1] == len(episode.checkpoint()) and len(steps) <= STRETCHES + 1
    if not (in_order and fits and steps[-1] == row.steps == len(trace.actions)):
        raise ValueError("its steps, actions and checkpoints don't fit together")
    ends_early = row.success or row.flag
    if row.steps > episode.max_steps or (row.steps < episode.max_steps and not ends_early):
        raise ValueError(f"it has {row.steps} steps, and its budget is {episode.max_steps}")
    if row.success and row.flag:
        raise ValueError("it is both a success and a flagged failure")


def _follow(row: Row, trace: Trace, episode: Episode) -> Finding:
    """From checkpoint to checkpoint. On the platform that made it, every bit must agree."""
    same_platform = row.platform == short_digest(this_platform())
    outcome = "success" if row.success else row.flag
    gaps, begin, origin = [], 0, episode.checkpoint()
    for end, stored in zip(trace.checkpoint_steps, trace.checkpoints, strict=True):
        claim = (end, outcome) if outcome and end == row.steps else None
        stretch = _Stretch(episode, origin, trace.actions[:begin], trace.actions[begin:end])
        found = stretch.simulate()
        if found.event != claim or not np.array_equal(found.checkpoint, stored, equal_nan=True):
            episode.resume(stored, [])
            target = _Ending(claim, _state(episode), stored)
            gaps.append(_gap(found, target))
            if same_platform or not stretch.drift_explains(found, target):
                raise ValueError(_describe(found, target, end))
        begin, origin = end, stored
    return Finding("drift", gap=max(gaps)) if gaps else Finding("exact")


@dataclasses.dataclass(frozen=True)
class _Stretch:
    episode: Episode
    origin: np.ndarray
    earlier_actions: np.ndarray
    actions: np.ndarray

    def simulate(self, nudge: np.ndarray | None = None) -> _Ending:
        episode, event = self.episode, None
        if len(self.actions):
            episode.resume(self.origin, self.earlier_actions)
        elif episode.flag:
            event = (0, str(episode.flag))
        if nudge is not None:
            episode.rig.data.qpos += nudge
        for action in self.actions:
            episode.step(action)
            if not event and (episode.success or episode.flag):
                event = (episode.steps, episode.flag or "success")
        return _Ending(event, _state(episode), episode.checkpoint())

    def drift_explains(self, found: _Ending, target: _Ending) -> bool:
        """Whether rounding alone could lead from what was found to what is stored."""
        gap, random = _gap(found, target), np.random.default_rng(0)
        near, possible = gap <= CALM_GAP, found.event == target.event
        for size in NUDGES:
            if near and possible:
                break
            nudged = self.simulate(size * random.standard_normal(self.episode.rig.model.nq))
            near |= gap <= CHAOS_MARGIN * _gap(nudged, found)
            possible |= nudged.event == target.event
        return near and possible


def _state(episode: Episode) -> np.ndarray:
    return np.concatenate([episode.rig.data.qpos, SPEED_WEIGHT_S * episode.rig.data.qvel])


def _gap(one: _Ending, other: _Ending) -> float:
    # A diverged state means nothing, and only the flag can be compared.
    if any(ending.event and ending.event[1] == "diverged" for ending in (one, other)):
        return 0.0
    return float(np.abs(one.state - other.state).max())


def _describe(found: _Ending, target: _Ending, step: int) -> str:
    if found.event == target.event:
        return f"at step {step} its actions lead {_gap(found, target):.2g} from the stored state"
    stored, simulated = (
        f"{event[1]} at step {event[0]}" if event else f"no success by step {step}"
        for event in (target.event, found.event)
    )
    return f"it claims {stored}, and its actions give {simulated}"
