"""One environment in the simulator, as the script's process holds it."""

from __future__ import annotations

import contextlib
import json
import os
import weakref
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libero._rig.connection import Held, ImageType, Reply, connect, request
from libero._rig.generators import seed_global_generators
from libero._rig.images import Habits, Image, Instant
from libero._rig.lacking import lacks
from libero._rig.observation import Deferred, Observation

_STEP = b'{"do":"Step","env":%d,"absolute":%b,"draws":[%b]}'


class StockObservation(Observation, OrderedDict):
    """An `OrderedDict`, as stock's is, whose images are drawn when first read."""

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (list(self.items()),)

    def __repr__(self) -> str:
        return repr(OrderedDict(self.items()))


class SimArray(np.ndarray):
    """An array of `sim.model` or `sim.data`. It follows the simulation, and can't change it."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise lacks("way to write to sim.model or sim.data", "Use set_init_state().")
        super().__setitem__(key, value)

    def __array_wrap__(self, array: np.ndarray, *_: Any) -> Any:
        # What is computed from it is an ordinary array or number.
        return array.view(np.ndarray)[()]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce_ex__(protocol)

    def copy(self, order: Any = "C") -> Any:
        """Return an ordinary array of the present values."""
        return np.array(self, order=order)


class _Blank(NamedTuple):
    """An observation whose arrays are views of two buffers, which are yet to be filled."""

    instant: Instant
    observation: StockObservation
    doubles: np.ndarray
    singles: np.ndarray

    def filled(self, values: bytearray) -> StockObservation:
        self.doubles[:] = self.singles[:] = np.frombuffer(values)
        return self.observation


class RemoteEnv:
    """Makes the requests of one environment, and keeps what its latest reply said."""

    def __init__(self, bddl_file: Any, arguments: dict[str, Any]) -> None:
        connection = connect()
        # JSON proper has no infinity, so that goes as text, which the simulator converts.
        plain = json.loads(json.dumps(arguments, default=_plain), parse_constant=str)
        opening = request("Open", bddl_file=str(Path(bddl_file).absolute()), arguments=plain)
        reply = connection.ask(opening, _generator_state())
        self._held = Held(connection, reply.fields["env"])
        self.description = reply.fields["description"]
        self._arrays: Any = weakref.WeakValueDictionary()
        # Where each key's numbers are in a reply, and which keys are images or single precision.
        self._slices: dict[str, slice] = {}
        self._images: list[Image] = []
        self._singles, start = [], 0
        for key, shape, dtype in self.description["keys"]:
            size = shape[0] if len(shape) == 1 else 0
            self._slices[key], start = slice(start, start + size), start + size
            if not size:
                self._images.append(Image.of(key, shape, dtype))
            elif dtype == "f4":
                self._singles.append(key)
        self._habits = Habits(self._images)
        self._take(reply)

    def __reduce__(self) -> Any:
        raise lacks("way to copy or pickle an environment", "Open another, and set its state.")

    def ask(
        self, do: str, values: bytes = b"", images: Sequence[ImageType] = (), **fields: Any
    ) -> Reply:
        """Send a request about this environment."""
        text = request(do, env=self._held.number, **fields)
        return self._held.connection.ask(text, values, images)

    def change(self, do: str, values: Any = (), **fields: Any) -> None:
        """Send a request that changes the scene or its observation."""
        self._take(self.ask(do, _generator_state() if do == "Reset" else _floats(values), **fields))

    def step(self, action: Any, absolute: bool) -> StockObservation:
        """Run one action, and return the observation, which is laid out while the action runs."""
        held, images = self._held, self._habits.expected_after(self._instant)
        keys, types = b",".join([image.quoted for image in images]), [i.type for i in images]
        text = _STEP % (held.number, b"true" if absolute else b"false", keys)
        blanks: list[_Blank] = []

        def lay_out(number: int) -> None:
            blanks.append(self._blank(Instant(held.connection, number)))

        reply = held.connection.ask(text, _floats(action), types, lay_out)
        (blank,) = blanks
        for image, array in zip(images, reply.images):
            blank.instant.ready[image.key] = array
        self._take(reply, blank.instant)
        return blank.filled(self._values)

    def observation(self) -> StockObservation:
        """Return the latest observation again, with arrays of its own."""
        return self._blank(self._instant).filled(self._values)

    def controller_pose(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the gripper's position and rotation matrix, as the controller last read them."""
        pose = np.frombuffer(self._values)[-12:].copy()
        return pose[:3], pose[3:].reshape(3, 3)

    def read(self, owner: str, field: str) -> np.ndarray:
        """Return the present values of an array of the model or the data."""
        *_, values, _, fields = self.ask("Read", owner=owner, field=field)
        return np.frombuffer(values).reshape(fields["shape"]).astype(fields["dtype"])

    def follow(self, owner: str, field: str) -> SimArray:
        """Return such an array, kept up to date for as long as the script holds any part of it."""
        values = self._arrays.get((owner, field))
        if values is None:
            values = self._arrays[owner, field] = self.read(owner, field)
        view = values.view(SimArray)
        view.flags.writeable = False
        return view

    def close(self) -> None:
        """Close the environment. The images of its observations can still be read."""
        self._held.release()
        # If that fails, the simulator has ended or will hear of it with the next request.
        with contextlib.suppress(RuntimeError):
            self._held.connection.ask(request("Release"))

    def _blank(self, instant: Instant) -> _Blank:
        count, slices = len(self._values) // 8, self._slices
        doubles, singles = np.empty(count), np.empty(count, np.float32)
        observation = StockObservation(zip(slices, map(doubles.__getitem__, slices.values())))
        for key in self._singles:
            observation[key] = singles[slices[key]]
        for image in self._images:
            observation[image.key] = Deferred(partial(instant.read, image))
        return _Blank(instant, observation, doubles, singles)

    def _take(self, reply: Reply, instant: Instant | None = None) -> None:
        number, self.success, self.done, values, _, fields = reply
        if values:
            self._values, self._instant = values, instant or Instant(self._held.connection, number)
        if "generator" in fields:
            np.random.set_state(tuple(fields["generator"]))  # noqa: NPY002
        if "seed" in fields:
            seed_global_generators(fields["seed"])
        if self._arrays:
            for name, followed in list(self._arrays.items()):
                followed[...] = self.read(*name)


def _generator_state() -> bytes:
    """Return the state of NumPy's global generator, from which stock draws its placements."""
    _, words, *rest = np.random.get_state()  # noqa: NPY002
    return np.concatenate([words, np.array(rest, float)]).tobytes()


def _floats(values: Any) -> bytes:
    vector = np.asarray(values, float)
    if vector.ndim != 1 or vector.size > 4096:
        raise ValueError(f"Got an array of shape {vector.shape}. Give one action, or one state.")
    return vector.tobytes()


def _plain(value: Any) -> Any:
    """Return what JSON can hold of a NumPy value, a path or a configuration's container."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if hasattr(value, "__iter__") else repr(value)
