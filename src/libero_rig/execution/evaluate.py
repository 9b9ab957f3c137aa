"""`libero_rig.evaluate`, which is `libero-rig run` from Python."""

from collections.abc import Iterable, Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from libero_rig.errors import require_type
from libero_rig.execution.benchmark import run_benchmark
from libero_rig.execution.budget import Budget
from libero_rig.execution.plan import Plan
from libero_rig.execution.runner import opened
from libero_rig.faults.rigfile import RigSource, load_rig
from libero_rig.manifest import Selection
from libero_rig.outcomes import Outcomes
from libero_rig.policies.resolve import resolve_policy
from libero_rig.render import RENDERERS
from libero_rig.spec import COLLIDERS
from libero_rig.suites import Suite
from libero_rig.tasks.bddl import file_suites


def evaluate(
    policy: str | object,
    out: Path | str | None = None,
    *,
    suite: str | Iterable[str] | None = None,
    task: int | Iterable[int] | None = None,
    axis: str | Iterable[str] | None = None,
    level: int | Iterable[int] | None = None,
    starts: int = len(Suite.starts),
    bddl: Path | str | Iterable[Path | str] | None = None,
    rig: RigSource | None = None,
    episodes: int | None = None,
    hours: float | None = None,
    shard: str = "0/1",
    name: str | None = None,
    server: str | Iterable[str] | None = None,
    arguments: Mapping[str, Any] | None = None,
    wait_s: float = 0.0,
    seed: int = 0,
    same_policy: bool = False,
    max_seconds: float | None = None,
    ladders: Path | str | None = None,
    renderer: str = RENDERERS[0],
    collider: str = COLLIDERS[0],
    workers: int | None = None,
    in_flight: int | None = None,
    ray: str | None = None,
    timeout_s: float | None = None,
    stop_after: int | None = None,
) -> Outcomes:
    """Score a policy under faults, as `libero-rig run` does, and return its episodes.

    With nothing to narrow it, this is the whole benchmark: 107,000 episodes. It raises `RigError`
    unless every episode has a score.

    A policy is given a dict with LIBERO's own keys, such as "agentview_image" (upside down, as in
    LIBERO) and "robot0_eef_pos", and with "instruction". It returns one action or an (n, 7) chunk,
    as a list, an array or a tensor. An action is a translation and a rotation vector, where 1 means
    0.05 m or 0.5 rad, and then the gripper: -1 opens and +1 closes.

    Args:
        policy: A function, or a class or an object with `act`. Each call copies it to the workers
            as it is then, so a training loop may pass the same one again. Or text: "file.py:name",
            "baseline", "scripted", a served model's name, or a `.toml` file that describes one.
        out: A folder in which to store the episodes, to resume or replay them. It holds one policy,
            so give each checkpoint its own.
        suite, task: Only these suites, such as "libero_goal", and these of their tasks, from 0.
        axis, level: Only these kinds of fault, which `libero-rig faults` lists, and these
            severities, from 1 to 5. Episodes with no fault, of the axis "nominal", always run.
        starts: Only the first so many of each task's initial states.
        bddl: Tasks of your own, as BDDL files, in place of the benchmark's or beside `suite`.
        rig: A TOML file of faults, or a dict such as `{"control_rate": {"hz": 15}}`. They run
            together and each alone, in place of the benchmark's.
        episodes, hours: As many episodes as fit this count or this time, spread evenly.
        shard: "I/N" runs only part I of N, from 0.
        name: The policy's name in results. A served model needs one.
        server, wait_s: The addresses of a served model, and how long to wait for it to come up.
        arguments: Keyword arguments for the policy.
        seed: Seeds what the policy samples.
        same_policy: Add to `out` though the policy seems to have changed.
        max_seconds: An episode's time limit, in place of its suite's.
        ladders: A TOML file with your own size for each level.
        renderer: "cpu", or "gl" for MuJoCo's OpenGL.
        collider: "libccd" finds contacts as LIBERO does, and "native" as MuJoCo 3.3 does.
        workers: Processes to use, each with a copy of the policy. The default is one for each core.
        in_flight: Episodes to play at once, to keep a server busy.
        ray: The address of a Ray cluster to run on.
        timeout_s: An episode with no step for this long is an error.
        stop_after: Stop when so many episodes in a row end in an error, a NaN action or an unstable
            simulation. 0 never stops.

    Example:
        def act(observation):
            return [0, 0, -0.3, 0, 0, 0, -1]

        results = libero_rig.evaluate(act, suite="libero_goal", task=0, axis="base_pose", starts=2)
        print(results.rate(axis="base_pose", level=3))
    """
    require_type(Real, "a number", hours=hours, max_seconds=max_seconds)
    require_type(Real, "a number", wait_s=wait_s, timeout_s=timeout_s)
    require_type(str, "text", name=name, shard=shard, ray=ray)
    require_type((str, PathLike), "a path", out=out, ladders=ladders)
    require_type(Mapping, "a dict", arguments=arguments)
    plan = Plan.of(
        out,
        shard,
        same_policy,
        max_seconds,
        ladders,
        renderer,
        seed,
        collider,
        workers=workers,
        in_flight=in_flight,
        ray=ray,
        timeout_s=timeout_s,
        stop_after=stop_after,
    )
    suites, servers = _several(suite) + file_suites(_several(bddl)), _several(server)
    source = resolve_policy(policy, name=name, servers=servers, arguments=arguments, wait_s=wait_s)
    outcomes, failure = run_benchmark(
        opened(source, plan),
        Selection(suites, _several(task), _several(axis), _several(level), starts),
        plan,
        None if rig is None else load_rig(rig),
        Budget(episodes, hours),
    )
    if failure:
        raise failure
    return outcomes


def _several(values: Any) -> list[Any]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(values)
    return [] if values is None else [values]
