"""What lerobot and vla-eval write of an evaluation, as episodes of LIBERO's tasks."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from libero_rig.errors import InputError, require_index
from libero_rig.outcomes.spelling import suite_name
from libero_rig.suites import KNOWN_SUITES, NOMINAL, NOMINAL_HZ, Suite, TaskId, suite_named
from libero_rig.tasks.catalog import task_record

# Where lerobot's default time limit is not the benchmark's.
LEROBOT_STEPS = {"libero_spatial": 280}
OWN_CLASS, LIBERO_CLASS = "RigBenchmark", "LIBEROBenchmark"

Count = Annotated[int, Meta(ge=0, le=10**9)]


@dataclass
class Evaluation:
    """What one result file says. Each field that may be None is one that the file may not state."""

    harness: str
    # For each, its task, its number in that task, and its success, which is None for an error.
    episodes: list[tuple[TaskId, int, bool | None]]
    # Whether an episode's number is that of its initial state.
    knows_starts: bool
    condition: tuple[str, int] | None = None
    # The step limit, and the time limit. An episode ends at whichever comes first.
    max_steps: int | None = None
    max_seconds: float | None = None
    # By suite, the step limit to assume if neither is stated.
    usual_steps: dict[str, int] = field(default_factory=dict)
    most_steps_taken: int = 0
    # How many episodes each of these tasks was to have.
    planned: dict[TaskId, int] = field(default_factory=dict)
    is_partial: bool = False
    has_own_ladders: bool = False
    model: str = ""
    collider: str | None = None


class _LerobotMetrics(Struct):
    successes: list[bool]


class _LerobotTask(Struct):
    task_group: str
    task_id: int
    metrics: _LerobotMetrics


class _LerobotFile(Struct):
    per_task: list[_LerobotTask]


def read_lerobot(document: Any) -> Evaluation:
    """Read an `eval_info.json`. It lists each task's successes, and no start, error or setting."""
    episodes: list[tuple[TaskId, int, bool | None]] = []
    for entry in msgspec.convert(document, _LerobotFile, strict=False).per_task:
        suite = suite_named(suite_name(entry.task_group))
        task = suite.name, require_index(f"{suite.name} task", entry.task_id, suite.tasks)
        episodes += [(task, index, won) for index, won in enumerate(entry.metrics.successes)]
    return Evaluation("lerobot", episodes, knows_starts=False, usual_steps=LEROBOT_STEPS)


class _Metrics(Struct):
    success: bool | None = None


class _Episode(Struct):
    episode_id: Count
    metrics: _Metrics = msgspec.field(default_factory=_Metrics)
    # Early releases have it here.
    success: bool | None = None
    steps: Count | None = None
    # The harness writes such an episode as a failure.
    failure_reason: str | None = None
    task_id: int | None = None


class _Task(Struct):
    task: str
    episodes: list[_Episode]


class _Parameters(Struct):
    suite: str | None = None
    max_steps: Count | None = None
    # The rest are those of our own benchmark class.
    axis: str = NOMINAL
    level: int = 0
    tasks: list[int] | None = None
    max_seconds: Annotated[float, Meta(gt=0, le=10**9)] | None = None
    ladders: str | None = None


class _Config(Struct):
    benchmark: str = ""
    episodes_per_task: Count = 0
    max_steps: Count | None = None
    max_tasks: Count | None = None
    tasks: list[str] | None = None
    params: _Parameters = msgspec.field(default_factory=_Parameters)


class _Server(Struct):
    model_server: str = ""
    observation_params: _Parameters | None = None


class _VlaEvalFile(Struct):
    benchmark: str
    tasks: list[_Task]
    mode: str | None = None
    config: _Config = msgspec.field(default_factory=_Config)
    server_info: _Server = msgspec.field(default_factory=_Server)
    partial: bool = False


def read_vla_eval(document: Any) -> Evaluation:
    """Read a result of vla-eval's LIBERO benchmark or of ours. Episode k is from start k."""
    file = msgspec.convert(document, _VlaEvalFile, strict=False)
    config, params = file.config, file.config.params
    kind = config.benchmark.rpartition(":")[2]
    is_other = re.match(r"(?i)libero[-_ ]?(plus|pro|mem)", file.benchmark)
    if kind not in (OWN_CLASS, LIBERO_CLASS) and (kind or is_other):
        raise InputError(
            f"It is of {kind or file.benchmark!r:.80}, whose tasks are not LIBERO's own. "
            f"Give a result of {LIBERO_CLASS} or {OWN_CLASS}."
        )
    if (file.mode or "sync") != "sync":
        raise InputError(
            f"It ran in the mode {file.mode!r:.80}, where the scene doesn't wait for the model. "
            "Give a result of the mode 'sync'."
        )
    suite = _suite_of(file)
    found = Evaluation("vla-eval", [], True, is_partial=file.partial)
    for task in file.tasks:
        for episode in task.episodes:
            success = (
                episode.success if episode.metrics.success is None else episode.metrics.success
            )
            task_id = suite.name, _task_number(suite, task.task, episode.task_id)
            outcome = None if episode.failure_reason else success
            found.episodes.append((task_id, episode.episode_id, outcome))
            found.most_steps_taken = max(found.most_steps_taken, episode.steps or 0)
    names = set(config.tasks or [suite.name])
    listed = [require_index("task", task, suite.tasks) for task in params.tasks or suite.tasks]
    chosen = [t for t in listed if names & {suite.name, task_record(suite.name, t).instruction}]
    if config.episodes_per_task:
        tasks = chosen[: config.max_tasks or None]
        found.planned = {(suite.name, task): config.episodes_per_task for task in tasks}
    found.model = file.server_info.model_server
    if kind == OWN_CLASS:
        found.condition, found.has_own_ladders = (params.axis, params.level), bool(params.ladders)
        found.max_steps, found.collider = config.max_steps, "libccd"
        found.max_seconds = params.max_seconds or suite.time_limit_s
    else:
        asked = (file.server_info.observation_params or params).max_steps
        stated = config.max_steps or params.max_steps or asked
        found.max_steps = stated or (round(suite.time_limit_s * NOMINAL_HZ) if kind else None)
    return found


def _suite_of(file: _VlaEvalFile) -> Suite:
    """The suite that the configuration names, or else the first that has all of the tasks."""
    if file.config.params.suite:
        return suite_named(suite_name(file.config.params.suite))
    for suite in KNOWN_SUITES.values():
        if all(_numbers(suite, task.task) for task in file.tasks):
            return suite
    raise InputError("Its tasks are not those of one of LIBERO's suites. Give a LIBERO result.")


def _numbers(suite: Suite, instruction: str) -> list[int]:
    return [t for t in suite.tasks if task_record(suite.name, t).instruction == instruction]


def _task_number(suite: Suite, instruction: str, stated: int | None) -> int:
    """The harness groups episodes by instruction, which several tasks of LIBERO-90 share."""
    numbers = [number for number in _numbers(suite, instruction) if stated in (None, number)]
    if not numbers:
        raise InputError(
            f"{suite.name} has no task {instruction!r:.120}. Give a result on LIBERO's own tasks."
        )
    if len(numbers) > 1:
        raise InputError(
            f"Several tasks of {suite.name} are {instruction!r}, and the file doesn't say which "
            "ran. Give a result of vla-eval 0.8 or later, which does."
        )
    return numbers[0]
