"""Why a policy fails at another control rate: too few steps, or too few looks?"""

import math
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from libero_rig._support.progress import status
from libero_rig.analysis import Estimate, difference
from libero_rig.episode import begin_episode
from libero_rig.execution.runner import Runner
from libero_rig.faults.control import ControlRate
from libero_rig.policies.base import Policy, Respecified
from libero_rig.policies.served.policy import ServedPolicy
from libero_rig.spec import EpisodeSpec, Settings
from libero_rig.studies.diagnostics.diagnosis import Diagnosis
from libero_rig.studies.diagnostics.subject import RatesByLevel, Subject, by_level
from libero_rig.suites import NOMINAL, NOMINAL_HZ

# The ways in which each rate is run.
AS_SCORED, SAME_STEPS = "as_scored", "same_steps"
SAME_INTERVAL, WHOLE_CHUNKS = "same_interval", "whole_chunks"
# The way that takes each cause of a loss away.
CURES = {"time_limit": SAME_STEPS, "query_interval": SAME_INTERVAL}
# A full command across the table, where the arm has the most free room.
SIDEWAYS = np.array([0.0, 1.0, 0.0, 0.0, 0.0, 0.0, -1.0])
RUN_UP_S, TIMED_S = 0.4, 0.6


@dataclass(frozen=True)
class Motion:
    """What a rate does to the arm with no policy in the loop, as medians over the tasks."""

    hz: float
    # Under the policy's first chunk.
    travel_m: float
    top_speed_m_s: float


@dataclass(frozen=True)
class ControlRateDiagnosis(Diagnosis):
    """A policy's success at each rate, as scored and with one cause of loss taken away."""

    # By the way in which it was run.
    success: dict[str, RatesByLevel]
    # By level, from the slowest rate to the fastest.
    motion: dict[int, Motion]

    def loss(self, level: int) -> Estimate:
        """Return how much less the policy succeeds at this level's rate than at the nominal one."""
        return difference(self.success[AS_SCORED][0], self.success[AS_SCORED][level])

    def gain(self, way: str, level: int) -> Estimate:
        """Return how much more it succeeds at this level when it is run in this way."""
        return difference(self.success[way][level], self.success[AS_SCORED][level])

    def shares(self, level: int) -> dict[str, float]:
        """Return the share of the loss that each cause's cure wins back, if a loss is shown."""
        loss = self.loss(level)
        cures = CURES if loss.low > 0 else {}
        return {cause: self.gain(way, level).value / loss.value for cause, way in cures.items()}

    def causes(self, level: int) -> list[str]:
        """Return the causes whose cure is shown to win back some of a loss."""
        return [cause for cause in self.shares(level) if self.gain(CURES[cause], level).low > 0]

    @property
    def findings(self) -> dict[str, Any]:
        """The loss at each rate with its causes, and the motion."""
        rates = [
            {"hz": at.hz, "loss": self.loss(n), "shares": self.shares(n), "causes": self.causes(n)}
            for n, at in self.motion.items()
            if n
        ]
        return {"rates": rates, "motion": [asdict(at) for at in self.motion.values()]}


def diagnose_control_rate(subject: Subject, runner: Runner) -> ControlRateDiagnosis:
    """Run each rate again with one cause of loss taken away at a time."""
    ladders = subject.plan.manifest.ladders
    hz_at = partial(ladders.size, ControlRate.axis)
    rates = {level: hz_at(level) for level in sorted([0, *subject.levels], key=hz_at)}
    success, motion = _run_each_way(subject, runner, rates), _motion(subject, runner, rates)
    return ControlRateDiagnosis(runner.policy.spec.name, ladders, success, motion)


def _run_each_way(
    subject: Subject, runner: Runner, rates: dict[int, float]
) -> dict[str, RatesByLevel]:
    keys = subject.keys(runner, ControlRate.axis)
    specs = [runner.spec_for(key) for key in keys]
    frozen = [runner.spec_for(k.under(k.condition.with_same_steps())) for k in keys if k.level]
    rows = runner.run_specs(specs + frozen)
    scored = by_level(rows[: len(specs)])
    # At the nominal rate, freezing either one changes nothing.
    success = {AS_SCORED: scored, SAME_STEPS: scored | by_level(rows[len(specs) :])}
    success[SAME_INTERVAL] = {0: scored[0]}

    # A changed policy is another one, with a folder of its own.
    folders = runner.folder / "diagnostics"
    for level in subject.levels:
        on_time = partial(_queried_on_time, rates[level] / NOMINAL_HZ)
        altered = runner.altered(on_time, folders / f"same-interval-{level}")
        own = [spec for spec in specs if spec.key.level == level]
        success[SAME_INTERVAL] |= by_level(altered.run_specs(own))
    if _steps_of(runner.policy):
        altered = runner.altered(partial(_with_steps, None), folders / "whole-chunks")
        success[WHOLE_CHUNKS] = by_level(altered.run_specs(specs))
    return success


def _queried_on_time(scale: float, policy: Policy) -> Policy:
    """Return the policy, queried as often in time as ever at `scale` times the nominal rate."""
    # Its session must know how many actions ran, where it predicts its state from the last one.
    if (steps := _steps_of(policy)) and scale < 1:
        return _with_steps(max(1, int(steps * scale + 0.5)), policy)
    identity = {**policy.spec.identity, "chunk_scale": scale}
    return Respecified(policy, {"identity": identity, "steps_per_action": scale})


def _steps_of(policy: Policy) -> int | None:
    """Return how many actions of each reply are run, if a served model doesn't run them all."""
    return policy.profile.options.steps if isinstance(policy, ServedPolicy) else None


def _with_steps(steps: int | None, policy: Any) -> Policy:
    options = structs.replace(policy.profile.options, steps=steps)
    return replace(policy, profile=structs.replace(policy.profile, options=options))


def _motion(subject: Subject, runner: Runner, rates: dict[int, float]) -> dict[int, Motion]:
    keys = [key for key in subject.keys(runner, NOMINAL) if key.start == 0]
    chunks = runner.first_chunks([(key, 0) for key in keys], "First chunks")
    with status("Replaying chunks"):
        measured = [
            [(travel_m(spec, chunk, hz), top_speed_m_s(spec, hz)) for hz in rates.values()]
            for spec, chunk in zip(map(runner.spec_for, keys), chunks, strict=True)
        ]
    medians = zip(rates, np.median(measured, axis=0).tolist(), strict=True)
    return {level: Motion(rates[level], *found) for level, found in medians}


def travel_m(spec: EpisodeSpec, chunk: np.ndarray, hz: float) -> float:
    """Return the distance from where the hand starts to where it is as the chunk ends."""
    path = _path_of_hand(spec, chunk, hz, spec.settings.absolute)
    return math.dist(path[0], path[-1])


def top_speed_m_s(spec: EpisodeSpec, hz: float) -> float:
    """Return the hand's mean speed under a full command, once it is under way."""
    run_up, timed = math.ceil(RUN_UP_S * hz), math.ceil(TIMED_S * hz)
    path = _path_of_hand(spec, np.tile(SIDEWAYS, (run_up + timed, 1)), hz, absolute=False)
    return math.dist(path[run_up], path[-1]) * hz / timed


def _path_of_hand(spec: EpisodeSpec, actions: np.ndarray, hz: float, absolute: bool) -> list:
    settings = Settings(absolute=absolute, cameras=(), collider=spec.settings.collider)
    episode = begin_episode(replace(spec, faults=(ControlRate(hz),), settings=settings))
    path = [episode.observe()["robot0_eef_pos"]]
    for action in actions:
        episode.step(action)
        path.append(episode.observe()["robot0_eef_pos"])
    return path
