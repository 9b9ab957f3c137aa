"""Run a policy on the benchmark, or on a part of it."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from libero_rig.episode import Settings
from libero_rig.errors import InputError
from libero_rig.faults import Ladders, load_ladders
from libero_rig.manifest import Key, Manifest, Selection
from libero_rig.policies.base import PolicySource, Traits
from libero_rig.policies.play import settings_for
from libero_rig.policies.resolve import resolve_policy
from libero_rig.render import RENDERERS
from libero_rig.run.jobs import Job
from libero_rig.run.order import Shard, in_work_order
from libero_rig.run.records import EpisodeId, Row
from libero_rig.run.resources import Resources, is_served
from libero_rig.run.runner import Plan, require_scores, run_plan
from libero_rig.run.writer import existing_run
from libero_rig.suites import STARTS

# OpenGL takes a second to change task, so it stays with each for this many episodes.
GL_VISIT_EPISODES = 32


@dataclass(frozen=True)
class Results:
    """The episodes that were asked for, whether they ran now or were already stored."""

    policy: str
    # Whether the policy was given the simulator's true state.
    privileged: bool
    rows: list[Row] = field(repr=False)
    ladders: Ladders = field(repr=False)

    def success_rate(self, **where: str | int) -> float:
        """Over the scored episodes that match, as in `axis="camera_fov", level=3`."""
        if unknown := where.keys() - EpisodeId._fields:
            raise InputError(
                f"Can't select by {min(unknown)}. Use suite, task, axis, level, start."
            )
        scored = (row for row in self.rows if row.scored)
        found = [r.success for r in scored if all(getattr(r, k) == v for k, v in where.items())]
        if not found:
            raise InputError(f"No scored episode has {where}. Check it against what was run.")
        return sum(found) / len(found)


def evaluate(
    policy: str | object,
    out: Path | str | None = None,
    *,
    suite: str | Iterable[str] = (),
    task: int | Iterable[int] = (),
    axis: str | Iterable[str] = (),
    level: int | Iterable[int] = (),
    starts: int = len(STARTS),
    name: str | None = None,
    server: str | Iterable[str] = (),
    arguments: Mapping[str, Any] | None = None,
    wait_s: float = 0.0,
    max_seconds: float | None = None,
    ladders: Path | str | None = None,
    renderer: str = RENDERERS[0],
    shard: str = "0/1",
    **resources: Any,
) -> Results:
    """`libero-rig run` from Python. `policy` is what that takes, or a function, class or object.

    Each filter takes one value or several. With `out`, episodes are stored there and a second call
    resumes. `resources` are `workers`, `in_flight`, `ray`, `timeout_s` and `stop_after`. This
    raises `RigError` unless every episode has a score.
    """
    servers = _several(server)
    results = run_benchmark(
        resolve_policy(policy, name=name, servers=servers, arguments=arguments, wait_s=wait_s),
        out,
        Selection(_several(suite), _several(task), _several(axis), _several(level), starts),
        Manifest(load_ladders(ladders)),
        Settings(max_seconds=max_seconds, renderer=renderer),
        Shard.parse(shard),
        Resources(**resources),
    )
    require_scores(results.rows)
    return results


def run_benchmark(
    source: PolicySource,
    out: Path | str | None,
    selection: Selection,
    manifest: Manifest,
    settings: Settings,
    shard: Shard,
    resources: Resources,
) -> Results:
    # A slip in the command should show before the wait for a server.
    manifest.keys(selection)
    if out is not None:
        existing_run(Path(out).expanduser())
    with source.started() as source:
        traits = source.traits()
        settings = settings_for(traits, settings)
        selection = dataclasses.replace(selection, suites=selection.suites or traits.suites)
        traits.require_suites(selection.suites)
        keys = _in_order(shard.share(manifest.keys(selection)), traits, settings)

        def job_for(episode: EpisodeId) -> Job:
            return Job(manifest.entry(episode.key), settings)

        episodes = [EpisodeId("", *key) for key in keys]
        plan = Plan(source, traits, manifest, settings, episodes, job_for, selection, shard)
        rows = run_plan(plan, out, resources)
    return Results(traits.name, traits.privileged, rows, manifest.ladders)


def _in_order(keys: list[Key], traits: Traits, settings: Settings) -> list[Key]:
    if settings.renderer == "gl":
        return in_work_order(keys, visit_episodes=GL_VISIT_EPISODES)
    return in_work_order(keys, mix_suites=is_served(traits))


def _several(values: Any) -> list[Any]:
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
