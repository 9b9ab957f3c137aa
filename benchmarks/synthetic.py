"""A made-up study of the paper's shape, with planted effects. No policy in it is real."""

from pathlib import Path

import numpy as np
from scipy.special import expit

from libero_rig.analysis import COLUMNS, Outcomes, State
from libero_rig.failures.account import Details
from libero_rig.faults import FAULTS, load_ladders
from libero_rig.manifest import VERSION, Selection
from libero_rig.outcomes.states import exists_on
from libero_rig.run.header import Provenance
from libero_rig.run.records import Record, Row, Session
from libero_rig.run.writer import writing
from libero_rig.suites import KNOWN_SUITES, NOMINAL, SUITES, Suite

TIME_LIMITS_S = {suite: KNOWN_SUITES[suite].time_limit_s for suite in SUITES}
POLICIES = tuple(f"synthetic-{letter}" for letter in "abcdefghi")
# Effects are in log-odds. An axis's harm is reached at level 5.
SKILL = np.array([4.4, 3.6, 3.4, 3.2, 3.0, 2.8, 2.6, 2.2, 3.0])
SUITE_EASE = np.array([0.2, 0.5, 0.1, -0.9])
HARM = {
    "camera_position": 7.0,
    "camera_orientation": 5.6,
    "base_pose": 4.8,
    "action_frame": 4.2,
    "control_rate": 3.7,
    "table_height": 3.0,
    "camera_fov": 2.6,
    "actuation_gain": 2.0,
    "wrist_camera": 1.5,
    "gripper_pads": 0.8,
    "proprio_noise": 0.0,
}
AXES = (NOMINAL, *(axis for axis in FAULTS if axis in HARM))
SHARE_OF_HARM = np.array([0, 0.03, 0.25, 0.5, 0.78, 1])
# This policy is the one before it, but immune to this axis.
IMMUNE = ("synthetic-d", "action_frame")
LONG_SUITE_ONLY = "synthetic-i"


def true_rates(seed: int = 0) -> np.ndarray:
    """Each cell's chance of success by `[policy, axis, level, suite, task]`; NaN if not run."""
    rng = np.random.default_rng(seed)
    tasks = (len(SUITES), len(Suite.tasks))
    harm = np.tile([HARM.get(axis, 0.0) for axis in AXES], (len(POLICIES), 1))
    skill = SKILL[:, None, None] + rng.normal(0, 0.3, (len(POLICIES), *tasks))
    immune = POLICIES.index(IMMUNE[0])
    harm[immune, AXES.index(IMMUNE[1])], skill[immune] = 0, skill[immune - 1]
    ease = SUITE_EASE[:, None] + rng.normal(0, 0.6, tasks)
    sensitivity = rng.lognormal(0, 0.2, (len(AXES), 1, *tasks))
    loss = (harm[:, :, None] * SHARE_OF_HARM)[..., None, None] * sensitivity
    rates = expit((skill + ease)[:, None, None] - loss)

    conditions = np.array([[axis in HARM and level > 0 for level in range(6)] for axis in AXES])
    conditions[0, 0] = True
    rates[:, ~(conditions[:, :, None] & exists_on(AXES)[:, None])] = np.nan
    rates[POLICIES.index(LONG_SUITE_ONLY), :, :, : SUITES.index("libero_10")] = np.nan
    return rates


def draw(rates: np.ndarray, rng: np.random.Generator, starts: int = len(Suite.starts)) -> Outcomes:
    """Episodes at these rates, for the first policies."""
    states = np.zeros((*rates.shape, len(Suite.starts)), np.uint8)
    success = rng.random((*rates.shape, starts), np.float32) < rates[..., None]
    states[..., :starts] = (np.uint8(State.FAILURE) + success) * np.isfinite(rates)[..., None]
    return Outcomes(POLICIES[: len(rates)], AXES, states)


def study(
    policies: int = len(POLICIES), starts: int = len(Suite.starts), seed: int = 0
) -> Outcomes:
    """With the defaults, 881,500 episodes."""
    return draw(true_rates(seed)[:policies], np.random.default_rng(seed), starts)


def rows(outcomes: Outcomes) -> list[tuple]:
    """The scored episodes, in the order of `COLUMNS`."""
    success = (outcomes.states[outcomes.scored] == State.SUCCESS).astype(int).tolist()
    indices = np.argwhere(outcomes.scored).tolist()
    return [
        (outcomes.policies[policy], SUITES[suite], task, outcomes.axes[axis], level, start, won)
        for (policy, axis, level, suite, task, start), won in zip(indices, success, strict=True)
    ]


def with_accounts(episodes: list[tuple], seed: int = 0) -> list[tuple]:
    """The episodes with the causes, offsets and digests that a real run stores, for `write_run`."""
    rng = np.random.default_rng(seed)
    offsets = rng.normal(0, 0.01, (len(episodes), 2, 3)).round(4).tolist()
    causes = rng.choice(["missed_grasp", "misplaced", "dropped", "never_reached"], len(episodes))
    found = []
    for (*key, won), (grasp, release), cause in zip(episodes, offsets, causes, strict=True):
        details = Details(
            failed_on="" if won else "bowl",
            grasps={"bowl": grasp},
            releases={"bowl": release} if won or cause == "misplaced" else {},
        )
        fields = {"outcome": "success" if won else "failure", "steps": 100, "session": "first"}
        fields |= {"failure": "" if won else str(cause), "progress": 1.0 if won else 0.3}
        found.append((*key, fields | {"details": details.to_json(), "digest": f"{len(found):032}"}))
    return found


def write_table(episodes: list[tuple], path: Path) -> Path:
    lines = (",".join(map(str, row)) + "\n" for row in [COLUMNS, *episodes])
    path.write_text("".join(lines), encoding="utf-8")
    return path


def write_run(episodes: list[tuple], path: Path, asked: Selection | None = None, **changes) -> Path:
    """One policy's run folder, without actions. A success may be a `Row`'s further fields."""
    provenance = {
        "policy": episodes[0][0],
        "identity": {},
        "privileged": False,
        "manifest_version": VERSION,
        "ladders": load_ladders().table,
        "manifest_digest": "synthetic",
        "budget_s": TIME_LIMITS_S,
        "settings": {"renderer": "cpu"},
    }
    records = (
        Record(Row("", *key, "success" if success else "failure"))
        if not isinstance(success, dict)
        else Record(Row("", *key, "error")._replace(**success))
        for _, *key, success in episodes
    )
    with writing(path, Provenance(**provenance | changes), "0/1") as database:
        database.add(records, [Session("first", 0.0, asked or Selection(), "0/1", {})])
    return path
