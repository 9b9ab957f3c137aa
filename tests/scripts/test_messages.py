"""The stand-in and a simulator, both in this process, with their messages damaged on the way."""

import importlib
import json
import os
import pickle
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from libero_rig.scripts import channel
from libero_rig.scripts.env import ScriptEnv
from libero_rig.scripts.package import ensure_package
from libero_rig.scripts.simulator import Simulator
from libero_rig.tasks.bddl import task_file
from tests.inputs.damage import altered, spliced

ARGUMENTS = {
    "camera_names": ["agentview"],
    "camera_heights": [16],
    "camera_widths": 16,
    "camera_segmentations": ["class"],
    "initialization_noise": {"magnitude": 0.0, "type": "uniform"},
    "robots": ["Panda"],
    "control_freq": 20,
    "horizon": 50,
    "reward_scale": 1.0,
}
# Of all that `play` does.
MESSAGES = 10
GENERATOR = np.r_[np.random.RandomState(0).get_state()[1], 624, 0, 0.0]


def unchanged(message):
    return [message]


class Wire:
    """The stand-in's socket, with its simulator run by turns, so that a hang shows at once.

    The message of one request or one reply is replaced by those that a function makes of it.
    """

    def __init__(self, ours, theirs, simulator):
        self._ours, self._theirs, self._simulator = ours, theirs, simulator
        self.at, self.on_request, self.on_reply = None, unchanged, unchanged
        self.sent, self.replies, self._unread = 0, [], []

    def send(self, message):
        is_chosen, self.sent = self.sent == self.at, self.sent + 1
        for request in (self.on_request if is_chosen else unchanged)(message):
            self._ours.send(request)
            if not self._simulator.answer_next():
                self._theirs.close()
            self.replies.append(reply := self._ours.recv(2**18, socket.MSG_DONTWAIT))
            self._unread += (self.on_reply if is_chosen else unchanged)(reply)

    def recv_into(self, buffer):
        assert self._unread, "the script would wait for ever"
        reply = self._unread.pop(0)[: len(buffer)]
        buffer[: len(reply)] = reply
        return len(reply)

    def close(self):
        self._ours.close()
        self._theirs.close()


def is_libero(module):
    return module.partition(".")[0] == "libero"


@pytest.fixture(scope="module")
def connected():
    """Give a context in which the stand-in has a new simulator, and that gives their `Wire`."""
    control, launcher = socket.socketpair(type=socket.SOCK_SEQPACKET)
    listener, address = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET), f"test-{os.getpid()}"
    with control, launcher, listener, pytest.MonkeyPatch.context() as monkeypatch:
        listener.bind(f"\0{address}")
        listener.listen()
        control.setblocking(False)
        monkeypatch.setattr(channel, "control", control)
        monkeypatch.setenv("LIBERO_RIG_SOCKET", address)
        monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
        monkeypatch.syspath_prepend(ensure_package())
        for module in list(filter(is_libero, sys.modules)):
            monkeypatch.delitem(sys.modules, module)
        connect = importlib.import_module("libero._rig.connection").connect

        @contextmanager
        def connected():
            simulator = Simulator(ScriptEnv)
            with ThreadPoolExecutor(1) as pool:
                connecting = pool.submit(connect)
                simulator.greet(theirs := listener.accept()[0])
            connection = connecting.result()
            wire = connection._socket = Wire(connection._socket, theirs, simulator)
            wire.connection = connection
            try:
                yield wire
            finally:
                connection._ended("The test is over.")

        yield connected
        for module in list(filter(is_libero, sys.modules)):
            del sys.modules[module]


def open_env(**arguments):
    from libero.libero.envs import OffScreenRenderEnv

    np.random.seed(0)  # noqa: NPY002
    arguments = {"bddl_file_name": task_file("libero_goal", 0)} | ARGUMENTS | arguments
    return OffScreenRenderEnv(**arguments)


def play():
    """Make each kind of call, and yield what it gives."""
    env = open_env()
    yield env.reset()["robot0_eef_pos"]
    state = np.r_[0, env.sim.data.qpos, np.zeros(env.sim.model.nv)]
    yield env.set_init_state(state)["object-state"]
    seen, reward, done, _ = env.step(np.ones(7))
    yield np.r_[seen["robot0_proprio-state"], reward, done]
    yield seen.get("agentview_image")
    yield env.sim.render(16, 16, camera_name="frontview")
    env.sim.forward()
    yield env.env._get_observations(force_update=True)["robot0_eef_pos"]
    env.close()


@pytest.fixture(scope="module")
def expected(connected):
    with connected() as wire:
        results = list(play())
        assert wire.sent == MESSAGES
    return results


def results_until_refused():
    results = []
    try:
        results.extend(play())
    except (ValueError, RuntimeError) as error:
        assert type(error).__name__ in ("ValueError", "RuntimeError", "Unsupported")
        # A defect's is its traceback.
        assert "\n" not in str(error) and len(str(error)) < 1000
    return results


def damaged_request(data, message):
    text, _, values = message.partition(b"\0")
    document = altered(json.loads(text)).map(lambda new: json.dumps(new).encode() + b"\0" + values)
    texts = spliced(text).map(lambda new: new + b"\0" + values)
    return data.draw(document | document | texts | spliced(message) | st.binary(max_size=40))


@given(st.integers(0, MESSAGES - 1), st.integers(1, 2), st.data())
def test_a_damaged_or_repeated_request_is_carried_out_or_refused(connected, at, times, data):
    with connected() as wire:
        wire.at, wire.on_request = at, lambda sound: [damaged_request(data, sound)] * times
        results_until_refused()


@given(st.integers(0, MESSAGES - 1), st.data())
def test_no_damaged_or_stray_reply_gives_a_wrong_result(connected, expected, at, data):
    def damage(reply):
        stray = st.sampled_from(wire.replies) | st.binary(max_size=40)
        return data.draw(st.tuples(spliced(reply)) | st.tuples(stray, st.just(reply)))

    with connected() as wire:
        wire.at, wire.on_reply = at, damage
        assert all(map(np.array_equal, results_until_refused(), expected))


def test_a_repeated_step_is_not_run_twice(connected):
    with connected() as wire:
        env = open_env()
        wire.at, wire.on_request = 1, lambda request: [request] * 2
        env.step(np.ones(7))
        with pytest.raises(RuntimeError, match="simulator"):
            env.step(np.ones(7))


def test_odd_arguments_cost_no_other_environment(connected):
    with connected():
        env = open_env(horizon=float("inf"))
        assert env.env.horizon == float("inf")
        for odd in (
            {"control_freq": float("nan")},
            {"bddl_file_name": "\udcff.bddl"},
            {"render_camera": "x" * 10**6},
            {"camera_names": ["agentview"] * 3000, "camera_heights": 16},
        ):
            with pytest.raises(ValueError):
                open_env(**odd)
        env.step(np.ones(7))


STEP = {"do": "Step", "env": -1, "absolute": False}


@pytest.mark.parametrize(
    ("message", "values"),
    [
        (pickle.dumps(STEP), b""),
        (b"[" * 50_000, b""),
        (b'{"do": "\xff"}', b""),
        ({"do": "eval"}, b""),
        ({"do": "Fork"}, b""),
        (STEP, b"1234"),
        (STEP, np.zeros(8)),
        (STEP | {"env": 9}, np.zeros(7)),
        (STEP | {"draws": ["agentview_image"] * 9}, np.zeros(7)),
        (STEP | {"absolute": "no"}, np.zeros(7)),
        ({"do": "Reset", "env": -1}, np.zeros(627)),
        ({"do": "Reset", "env": -1}, np.r_[GENERATOR[:624], 10**6, 0, 0]),
        ({"do": "SetState", "env": -1, "observes": True}, np.full(79, np.inf)),
        ({"do": "Draw", "observation": 1, "key": "__class__"}, b""),
        ({"do": "Read", "env": -1, "owner": "model", "field": "_address"}, b""),
        ({"do": "Render", "env": -1, "camera": "agentview", "height": -1, "width": 16}, b""),
        ({"do": "Open", "bddl_file": "\0", "arguments": {}}, GENERATOR),
        ({"do": "Open", "bddl_file": "", "arguments": {"control_freq": 0}}, GENERATOR),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_request_is_refused_in_one_line_and_moves_nothing(connected, message, values):
    text = message if isinstance(message, bytes) else json.dumps(message).encode()
    with connected() as wire:
        env = open_env()
        before = env.get_sim_state()
        with pytest.raises(ValueError, match=r"^[^\n]*\Z"):
            wire.connection.ask(text, bytes(values))
        np.testing.assert_array_equal(env.get_sim_state(), before)
