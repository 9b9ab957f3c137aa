"""Answers the requests of one of a script's processes, about any number of environments."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from libero_rig._support.physics import mujoco
from libero_rig._support.read_ahead import LazyImages
from libero_rig.episode import ACTION_SIZE, as_action
from libero_rig.errors import InputError, require_name
from libero_rig.scripts import channel, requests
from libero_rig.scripts.env import ScriptEnv
from libero_rig.scripts.options import EnvOptions, Unsupported
from libero_rig.scripts.package import add_suite, ensure_package
from libero_rig.scripts.readout import Readout
from libero_rig.suites import KNOWN_SUITES
from libero_rig.tasks.bddl import libero_task_of, load_bddl

if TYPE_CHECKING:
    from libero_rig.scripts.launch import MakeEnv

# The Mersenne Twister's words. Its position, and whether and which normal value it holds, follow.
GENERATOR_WORDS = 624


class Response(NamedTuple):
    """What a reply is to hold: rarer fields, float64 values, and images for shared memory."""

    fields: dict[str, Any]
    values: bytes = b""
    images: Sequence[np.ndarray] = ()
    success: bool = False
    done: bool = False


class Responder:
    """A process's environments, and those of its observations whose images it may still read."""

    def __init__(self, make_env: "MakeEnv") -> None:
        self._make_env = make_env
        self._envs: dict[int, tuple[ScriptEnv, Readout]] = {}
        self._images: dict[int, LazyImages] = {}

    def answer(self, number: int, request: requests.Request, values: bytes) -> Response:
        """Carry out a request, or raise `RigError`."""
        match request:
            case requests.EnvRequest():
                return self._answer_of_env(number, request, np.frombuffer(values))
            case requests.Draw(observation, key):
                return Response({}, b"", [self._draw(observation, key)])
            case requests.Open():
                return self._open(number, request, _generator(np.frombuffer(values)))
            case requests.Supply(suite):
                add_suite(ensure_package(), require_name("suite", suite, KNOWN_SUITES))
        return Response({})

    def release(self, numbers: list[int]) -> None:
        """Forget these observations, and close these environments."""
        for number in numbers:
            self._images.pop(number, None)
            if number in self._envs:
                self._envs.pop(number)[0].close()

    def close(self) -> None:
        """Close every environment."""
        self.release(list(self._envs))

    def require_forkable(self) -> None:
        """Raise unless a copy of this process could go on drawing."""
        if any(env.settings.renderer != "cpu" for env, _ in self._envs.values()):
            raise Unsupported("OpenGL in a forked environment", "Use the default `renderer`.")

    def forked(self) -> None:
        """Tell every environment that it is now a copy."""
        for env, _ in self._envs.values():
            env.forked()

    def _draw(self, observation: int, key: str) -> np.ndarray:
        if not (draw := self._images.get(observation, {}).get(key)):
            raise InputError(f"There is no image {key!r} of observation {observation}.")
        return draw()

    def _open(self, number: int, request: requests.Open, random: np.random.RandomState) -> Response:
        options = EnvOptions.of(request.arguments)
        task = libero_task_of(request.bddl_file) or load_bddl(request.bddl_file)
        env = self._make_env(task, options)
        try:
            readout = Readout(env)
            env.construct(random)
        except BaseException:
            env.close()
            raise
        self._envs[-number] = env, readout
        channel.notify(channel.OPENED)
        answer = self._observed(number, env, readout, random)
        answer.fields.update(env=-number, description=readout.describe())
        return answer

    def _answer_of_env(
        self, number: int, request: requests.EnvRequest, values: np.ndarray
    ) -> Response:
        if request.env not in self._envs:
            raise InputError("This environment is closed. Open a new one.")
        (env, readout), random = self._envs[request.env], None
        match request:
            case requests.Step():
                action = values if len(values) == ACTION_SIZE else as_action(values)
                env.step(action, request.absolute)
                return self._observed(number, env, readout, draws=request.draws)
            case requests.Reset():
                env.reset(random := _generator(values))
                env.clock.force()
            case requests.SetState(observes=False):
                env.set_state(_checked_state(values, env.rig.model))
                return _outcome(env)
            case requests.SetState():
                env.set_init_state(_checked_state(values, env.rig.model))
                env.clock.force()
            case requests.Sample():
                env.sample_sensors()
                env.clock.force()
            case requests.Forward():
                env.forward()
                return _outcome(env)
            case requests.Render(_, camera, height, width, kind):
                return Response({}, images=[readout.render(camera, height, width, kind)])
            case requests.Read(_, owner, field):
                array = readout.read(owner, field)
                fields = {"shape": array.shape, "dtype": array.dtype.str}
                return Response(fields, array.astype(float).tobytes())
        return self._observed(number, env, readout, random)

    def _observed(
        self,
        number: int,
        env: ScriptEnv,
        readout: Readout,
        random: np.random.RandomState | None = None,
        draws: Sequence[str] = (),
    ) -> Response:
        values, self._images[number] = readout.observe()
        answer = _outcome(env, values, [self._draw(number, key) for key in draws])
        if random:
            kind, words, *rest = random.get_state()
            answer.fields["generator"] = [kind, np.asarray(words).tolist(), *rest]
        return answer


def _outcome(env: ScriptEnv, values: bytes = b"", images: Sequence[np.ndarray] = ()) -> Response:
    seed, env.script_seed = env.script_seed, None
    return Response({} if seed is None else {"seed": seed}, values, images, env.success, env.done)


def _generator(values: np.ndarray) -> np.random.RandomState:
    """Return a copy of the script's global generator."""
    words, rest = values[:GENERATOR_WORDS], values[GENERATOR_WORDS:]
    # With no bit set, it would draw zeros, and never a normal value.
    is_sound = len(rest) == 3 and ((words >= 0) & (words < 2**32)).all() and (words[1:] >= 1).any()
    if not (is_sound and 0 <= rest[0] <= GENERATOR_WORDS and np.isfinite(rest).all()):
        raise InputError("That is no state of NumPy's global generator. Use its default kind.")
    random = np.random.RandomState(0)
    random.set_state(("MT19937", words.astype(np.uint32), int(rest[0]), bool(rest[1]), rest[2]))
    return random


def _checked_state(values: np.ndarray, model: mujoco.MjModel) -> np.ndarray:
    size = 1 + model.nq + model.nv
    if len(values) != size or not (np.abs(values) < mujoco.mjMAXVAL).all():
        raise InputError(
            f"A state of {len(values)} numbers can't be used. "
            f"For this task, give {size} finite ones: time, qpos and qvel."
        )
    return values.copy()
