"""Faults that begin or grow in mid-episode. Every axis is tested here, a new one too."""

import copy
import dataclasses
import pickle
from functools import cache

import numpy as np
import pytest

import libero_rig
from libero_rig import InputError
from libero_rig.effect import require_effect
from libero_rig.episode import Episode
from libero_rig.faults import FAULTS
from libero_rig.faults.base import Moment
from libero_rig.faults.cameras import CameraFov, CameraOrientation, CameraPosition
from libero_rig.faults.control import ActuationLatency, ControlRate
from libero_rig.faults.rigfile import StatedFault, load_rig
from libero_rig.sim.changes import between, snapshot
from libero_rig.suites import SCENE_CAMERA
from tests.core.test_faults import IN_THE_LOOP, scaled
from tests.rigs.test_hooks import ACTIONS, HOOKED, bits, fault, observations, spec

CONSTANT = {"base_pose", "table_height", "gripper_pads"}
TIMED = [axis for axis in FAULTS if axis not in (*CONSTANT, *IN_THE_LOOP)]


def timed(fault, from_s=0.15, over_s=0.0):
    return dataclasses.replace(fault, from_s=from_s, over_s=over_s)


def seen_and_states(episode, actions=ACTIONS):
    states, seen = [], [episode.observe()]
    for action in actions:
        seen += observations(episode, [action])
        states.append(np.r_[episode.rig.data.qpos, episode.rig.data.qvel].tobytes())
    return bits(seen), states


@cache
def nominal():
    return seen_and_states(Episode(spec()))


@pytest.mark.parametrize("axis", [*TIMED, *HOOKED])
def test_it_is_nominal_until_its_moment_and_survives_copies_and_checkpoints(axis):
    full = scaled(axis, 1) if axis in FAULTS else fault(**{axis: HOOKED[axis]})
    late = spec(timed(full, over_s=0.1))
    whole, resumed = Episode(late), Episode(late)
    seen, states = seen_and_states(whole, ACTIONS[:4])
    assert (seen[:3], states[:3]) == (nominal()[0][:3], nominal()[1][:3])

    # From past the end of its growth, back into the middle.
    observations(resumed, ACTIONS[::-1])
    resumed.resume(whole.checkpoint(), whole.actions)
    others = [copy.deepcopy(whole), pickle.loads(pickle.dumps(whole)), resumed]
    rest = bits(observations(whole, ACTIONS[4:]))
    assert rest != nominal()[0][5:]
    assert all(bits(observations(other, ACTIONS[4:])) == rest for other in others)
    assert seen_and_states(Episode(spec(), whole.rig), ACTIONS[:2])[1] == nominal()[1][:2]


@pytest.mark.parametrize("axis", [axis for axis in TIMED if FAULTS[axis].overrides("apply")])
def test_once_grown_it_is_exactly_the_constant_fault(axis):
    grown, constant = (
        Episode(spec(timed(scaled(axis, 1), 0.05, 0.1))),
        Episode(spec(scaled(axis, 1))),
    )
    while grown.seconds < 0.15:
        grown.step(ACTIONS[0])
    assert between(snapshot(grown.rig), snapshot(constant.rig)) == {"rig.data"}
    assert np.array_equal(grown.rig.data.xfrc_applied, constant.rig.data.xfrc_applied)


@pytest.mark.parametrize("axis", sorted(CONSTANT))
@pytest.mark.parametrize("key", ["from_s", "over_s"])
def test_the_others_refuse_and_say_why(axis, key):
    with pytest.raises(InputError, match=f"{axis} can't begin or grow in mid-episode, because"):
        load_rig({axis: {next(iter(FAULTS[axis].limits)): 2, key: [0, 1]}})


def test_it_grows_in_a_straight_line_beside_others_and_the_users_own_changes():
    turns = CameraOrientation(10), CameraPosition(20)
    episode = Episode(spec(timed(CameraFov(40), 0.1, 0.2), *(timed(f, 0, 0.3) for f in turns)))
    camera, fovs = episode.rig.model.camera(SCENE_CAMERA), []
    episode.rig.model.body_mass[-1] = 7
    for action in ACTIONS:
        episode.step(action)
        fovs.append(camera.fovy.item() / 45)
    assert fovs == pytest.approx([1, 1, 1.1, 1.2, 1.3, 1.4, 1.4, 1.4])
    assert np.array_equal(camera.quat, Episode(spec(*turns)).rig.model.camera(SCENE_CAMERA).quat)
    assert episode.rig.model.body_mass[-1] == 7


@pytest.mark.parametrize(("over_s", "steps"), [(0, 2 + 4), (0.2, 7)])
def test_a_rate_that_changes_keeps_the_clock_and_the_time_limit(over_s, steps):
    episode = Episode(spec(timed(ControlRate(10), 0.1, over_s)))
    began_s = episode.rig.data.time
    while not episode.done:
        episode.step(ACTIONS[0])
        assert episode.rig.data.time - began_s == pytest.approx(episode.seconds, abs=0.0011)
    assert episode.steps == steps and episode.seconds == pytest.approx(0.5, abs=0.05)


def test_a_latency_that_begins_stalls_the_arm_and_repeats_no_command():
    actions = np.random.default_rng(0).uniform(-1, 1, (8, 7))
    late, stalled = Episode(spec(timed(ActuationLatency(100)))), Episode(spec())
    observations(late, actions)
    observations(stalled, [*actions[:3], np.zeros(7), np.zeros(7), *actions[3:6]])
    assert np.array_equal(late.checkpoint(), stalled.checkpoint())


@pytest.mark.parametrize("hz", [3, 15, 20, 29.97, 250])
@pytest.mark.parametrize("times_s", [(0.0,), (0.0, 0.05, 0.1, 0.17)])
def test_steps_and_seconds_agree(hz, times_s):
    for step in range(200):
        now = Moment(step, hz, 0, times_s=times_s)
        assert now.step_at(now.seconds) == step and now.step_at(now.seconds + 1e-4) == step + 1
        assert now.seconds < now._replace(step=step + 0.5).seconds


def test_a_drawn_moment_fills_its_range_moves_no_size_and_is_in_the_rigs_name():
    table = {"degrees": [2, 9], "from_s": np.array([1, 3]), "over_s": 0.5}
    rig, plain = (load_rig({"action_frame": t}) for t in (table, {"degrees": (2, 9), "from_s": 0}))
    drawn = [rig.draw(seed, 0)[0] for seed in range(200)]
    assert 1 <= min(f.from_s for f in drawn) < 1.1 and 2.9 < max(f.from_s for f in drawn) <= 3
    assert [f.untimed for f in drawn] == [plain.draw(seed, 0)[0] for seed in range(200)]
    assert str(rig.faults[0]) == "action_frame degrees=2..9 from_s=1..3 over_s=0.5"
    assert str(plain.faults[0]) == "action_frame degrees=2..9"
    assert StatedFault.from_text(str(rig.faults[0]), drawn[0]) == rig.faults[0]
    assert list(drawn[0].untimed.as_dict()) == ["degrees", "about"]


@pytest.mark.parametrize(
    ("rig", "message"),
    [
        ({"camera_fov": {"percent": 5, "from_s": -1}}, "from_s = -1.*from 0 to 600"),
        ({"camera_fov": {"percent": 5, "over_s": float("nan")}}, "over_s = nan"),
        ({"camera_fov": {"percent": 5, "from_s": "1 s"}}, "from_s = '1 s'"),
        ({"camera_fov": {"percent": 5, "from_s": None}}, "from_s = 'None'"),
        ({"camera_fov": {"percent": 5, "from": 1}}, "Did you mean 'from_s'"),
        ({"camera_fov": {"from_s": 1}}, "has no size"),
        ({"camera_fov": {"level": 2}}, "no level. Give it percent"),
        ({"camera_fov": 5}, "not a fault's table"),
        ({"encoder_bias": {"degrees": 1, "joints": [0] * 7}}, "joints"),
        ({"inference_latency": {"ms": 50}, "async_inference": {"ms": 50}}, "Keep one"),
        ({3: {}}, "Unknown axis"),
        ([CameraFov(5)], "can't be a list"),
    ],
)
def test_a_bad_dict_gets_one_line(rig, message):
    with pytest.raises(InputError, match=message):
        libero_rig.make("libero_goal", 3, rig=rig)


def test_a_dict_is_the_same_rig_as_a_file_and_gymnasium_builds_it_again(tmp_path):
    import gymnasium

    (tmp_path / "rig.toml").write_text("[camera_orientation]\ndegrees = 10\nfrom_s = [1, 2]")
    table = {"camera_orientation": {"degrees": np.float32(10), "from_s": (1, 2)}}
    envs = [libero_rig.make("libero_goal", 3, rig=rig) for rig in (table, tmp_path / "rig.toml")]
    table.clear()
    envs += [gymnasium.make(envs[0].spec), gymnasium.make(envs[0].spec.id)]
    for env in envs:
        env.reset(options={"start": 3})
    (faults,) = {env.unwrapped.episode.spec.faults for env in envs}
    assert faults[0].degrees == 10 and 1 < faults[0].from_s < 2


def push(self, rig):
    rig.data.qvel[0] += self.size


def test_a_users_push_happens_once_at_its_moment():
    pushed = timed(fault(apply=push, after_settling=True))
    require_effect(spec(pushed))
    alone, beside_growth = (Episode(spec(pushed, *f)) for f in ([], [timed(CameraFov(9), 0, 1)]))
    states = seen_and_states(alone)[1]
    assert states[:2] == nominal()[1][:2] and states[2] != nominal()[1][2]
    assert seen_and_states(beside_growth)[1] == states


def set_rate(self, rig):
    rig.loop.hz = 10


def at_first(self, rig, now):
    rig.data.qvel[0] += now.step == 0


def loosen(self, rig):
    rig.loop.backlash_rad = 0.01


@pytest.mark.parametrize(
    ("members", "over_s", "message"),
    [
        ({"apply": push, "after_settling": True}, 1, "can't grow, because it sets a position"),
        ({"apply": set_rate}, 0, "changes the control rate in mid-episode"),
        ({"on_step": at_first}, 0, "changes no frame.* if it begins in mid-episode"),
        ({"apply": loosen}, 0, "loosens_gears"),
        ({"apply": push, "constant_because": "it is glued"}, 0, "because it is glued"),
        ({"from_s": 2.0}, 0, "Every fault has from_s"),
    ],
)
def test_a_users_fault_that_cant_be_timed_says_why(members, over_s, message):
    with pytest.raises(InputError, match=message):
        require_effect(spec(timed(fault(**members), 9, over_s)))
