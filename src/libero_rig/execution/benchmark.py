"""Run a policy on the benchmark, or on a part of it."""

import dataclasses
from contextlib import AbstractContextManager

from libero_rig.conditions import Condition
from libero_rig.errors import InputError, RigError
from libero_rig.execution.base_runner import BaseRunner
from libero_rig.execution.budget import Budget, spend, within_episodes
from libero_rig.execution.order import in_work_order
from libero_rig.execution.plan import Plan
from libero_rig.faults.rigfile import RigFile
from libero_rig.manifest import Selection
from libero_rig.outcomes import Outcomes
from libero_rig.outcomes.builder import MAX_NAME_LENGTH, TableBuilder
from libero_rig.outcomes.names import NamedRun
from libero_rig.outcomes.run_folder import add_rows
from libero_rig.policies.base import PolicySpec
from libero_rig.run.records import Row
from libero_rig.spec import EpisodeKey, EpisodeSpec, Settings
from libero_rig.suites import NOMINAL, SUITES, by_default

# OpenGL takes a second to change task, so it stays with each for this many episodes.
GL_VISIT_EPISODES = 32


def run_benchmark(
    opening: AbstractContextManager[BaseRunner],
    selection: Selection,
    plan: Plan,
    rig_file: RigFile | None,
    budget: Budget,
) -> tuple[Outcomes, RigError | None]:
    """Return the episodes asked for, run now or before, and what to raise if any lacks a score."""
    # A slip in the command should show before the wait for a server.
    _check_request(selection, plan, rig_file, budget)
    with opening as runner:
        policy_spec, manifest = runner.policy_spec, plan.manifest
        own_suites = [
            s for s in by_default(policy_spec.suites) if not rig_file or s in rig_file.suites
        ]
        selection = dataclasses.replace(selection, suites=selection.suites or own_suites or SUITES)
        policy_spec.require_suites(selection.suites)
        if rig_file:
            # A run that `max_seconds` cuts short is a trial, and may end before a fault begins.
            shortest_s = min(map(Settings().time_limit_s, selection.suites))
            rig_file.require_onsets_within(max(shortest_s, plan.settings.max_seconds or 0))

        def spec_for(key: EpisodeKey) -> EpisodeSpec:
            if rig_file and key.variant:
                return manifest.spec_on(key.condition.part_of(rig_file), key, runner.settings)
            return runner.spec_for(key)

        def run(sample: Selection) -> list[Row]:
            keys = _in_order(plan.shard.share(manifest.keys(sample)), policy_spec, plan.settings)
            if rig_file:
                conditions = [Condition(), *Condition.of_rig(rig_file).group()]
                keys = [key.under(condition) for key in keys for condition in conditions]
            return runner.run(keys, spec_for, sample)

        if budget.is_set:
            rows = spend(within_episodes(manifest, selection, budget), budget.hours, run)
        else:
            rows = run(dataclasses.replace(selection, axes=[NOMINAL]) if rig_file else selection)
        builder, stored = TableBuilder(manifest.ladders.faults), NamedRun.open(runner.folder)
        # A long run must not end on a complaint about its name.
        name = stored.name[:MAX_NAME_LENGTH].strip() or "policy"
        add_rows(builder, stored.folder, name, rows, is_kept=plan.out is not None)
    reused = sum(row.key not in runner.played for row in rows)
    return dataclasses.replace(Outcomes.of(builder), reused=reused), runner.failure_of(rows)


def _check_request(
    selection: Selection, plan: Plan, rig_file: RigFile | None, budget: Budget
) -> None:
    plan.manifest.check(selection)
    if budget.hours and plan.shard.of > 1:
        raise InputError("Shards on `hours` would each pick another sample. Use `episodes`.")
    if rig_file and (selection.axes or selection.levels or budget.is_set):
        raise InputError(
            "A rig file takes no `axis`, `level`, `episodes` or `hours`. "
            "Size its run with `suite`, `task` and `starts`."
        )
    if rig_file:
        for suite in selection.suites:
            rig_file.require_suite(suite)


def _in_order(
    keys: list[EpisodeKey], policy_spec: PolicySpec, settings: Settings
) -> list[EpisodeKey]:
    if settings.renderer == "gl":
        return in_work_order(keys, visit_episodes=GL_VISIT_EPISODES)
    return in_work_order(keys, mix_suites=policy_spec.is_served)
