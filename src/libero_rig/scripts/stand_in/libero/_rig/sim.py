"""Stands for robosuite's `sim`, with its `model` and `data`. Their arrays can only be read."""

from __future__ import annotations

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from libero._rig.lacking import Partial, lacks
from libero._rig.remote import RemoteEnv

# How many entries of qpos and of qvel a free joint and a ball joint take. The others take one.
WIDTHS = {"qpos": {0: 7, 1: 4}, "qvel": {0: 6, 1: 3}}
ADDRESSES = {"qpos": "jnt_qposadr", "qvel": "jnt_dofadr"}
# The prefix of each kind's arrays in MuJoCo's data.
PREFIXES = {"body": "", "site": "site_", "camera": "cam_"}


class SimState(NamedTuple):
    """The state that `sim.get_state()` returns."""

    time: float
    qpos: np.ndarray
    qvel: np.ndarray

    def flatten(self) -> np.ndarray:
        """Return time, qpos and qvel in one array."""
        return np.concatenate([[self.time], self.qpos, self.qvel])


def partial_of(remote: RemoteEnv, owner: str, title: str, **values: Any) -> Partial:
    """Return the stand-in for one of stock's objects, of which we have only plain values."""
    return Partial(title, remote.description["attributes"][owner], **values)


class Model(Partial):
    """Stands for `sim.model`: its bodies, sites, joints and cameras."""

    def __init__(self, remote: RemoteEnv) -> None:
        described = remote.description
        values = dict(described["values"]["model"], _remote=remote)
        for kind, names in described["names"].items():
            values[f"{kind}_names"] = tuple(names)
            values[f"{kind}_id2name"] = tuple(names).__getitem__
            values[f"{kind}_name2id"] = partial(_number_of, kind, names)
        planes = partial_of(remote, "map", "sim.model.vis.map", **described["values"]["map"])
        values["vis"] = partial_of(remote, "vis", "sim.model.vis", map=planes)
        values["stat"] = partial_of(remote, "stat", "sim.model.stat", **described["values"]["stat"])
        super().__init__("sim.model", described["attributes"]["model"], **values)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in self._remote.description["fields"]["model"]:
            return self._remote.follow("model", name)
        return super().__getattr__(name)

    def get_joint_qpos_addr(self, name: str) -> Any:
        """Return a joint's index in qpos, or its first and its end if it has several."""
        return self._address("qpos", name)

    def get_joint_qvel_addr(self, name: str) -> Any:
        """Return a joint's index in qvel, or its first and its end if it has several."""
        return self._address("qvel", name)

    def _address(self, field: str, name: str) -> Any:
        joint = self.joint_name2id(name)
        first = getattr(self, ADDRESSES[field])[joint]
        width = WIDTHS[field].get(self.jnt_type[joint])
        return (first, first + width) if width else first


class Data(Partial):
    """Stands for `sim.data`: the joints' state, and the poses of bodies, sites and cameras."""

    def __init__(self, remote: RemoteEnv, model: Model) -> None:
        names = remote.description["attributes"]["data"]
        super().__init__("sim.data", names, _remote=remote, _sim_model=model)

    @property
    def time(self) -> float:
        """The simulated time in seconds."""
        return float(self._remote.read("data", "time"))

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_stock_names", ()):
            field = re.sub("^body_", "", name)
            if field in self._remote.description["fields"]["data"]:
                return self._remote.follow("data", field)
            getter = re.fullmatch("get_(body|site|camera)_(xpos|xquat|xmat)", name)
            if getter:
                return partial(self._pose, *getter.groups())
        return super().__getattr__(name)

    def get_joint_qpos(self, name: str) -> Any:
        """Return a joint's position."""
        return self._of_joint("qpos", name)

    def get_joint_qvel(self, name: str) -> Any:
        """Return a joint's velocity."""
        return self._of_joint("qvel", name)

    def _of_joint(self, field: str, name: str) -> Any:
        where = self._sim_model._address(field, name)
        return getattr(self, field)[slice(*where) if isinstance(where, tuple) else where]

    def _pose(self, kind: str, part: str, name: str) -> np.ndarray:
        number = getattr(self._sim_model, f"{kind}_name2id")(name)
        row = self._remote.follow("data", PREFIXES[kind] + part)[number]
        return row.reshape(3, 3) if part == "xmat" else row


class Sim(Partial):
    """Stands for `env.sim`."""

    def __init__(self, remote: RemoteEnv) -> None:
        model, names = Model(remote), remote.description["attributes"]["sim"]
        super().__init__("sim", names, _remote=remote, model=model, data=Data(remote, model))

    def get_state(self) -> SimState:
        """Return a copy of the state."""
        return SimState(self.data.time, *(self._remote.read("data", f) for f in ("qpos", "qvel")))

    def set_state(self, value: SimState) -> None:
        """Load a state that `get_state` gave."""
        self.set_state_from_flattened(value.flatten())

    def set_state_from_flattened(self, value: Any) -> None:
        """Load time, qpos and qvel. The observation stays as it was."""
        self._remote.change("SetState", value, observes=False)

    def forward(self) -> None:
        """Bring the poses up to date with the joints."""
        self._remote.change("Forward")

    def render(
        self,
        width: int,
        height: int,
        *,
        camera_name: str | None = None,
        depth: bool = False,
        mode: str = "offscreen",
        device_id: int = -1,
        segmentation: bool = False,
    ) -> Any:
        """Return a camera's image, bottom row first, and with `depth` its depth buffer too."""
        if segmentation:
            raise lacks("sim.render(segmentation=True)", "Use camera_segmentations='instance'.")
        if camera_name is None or mode != "offscreen":
            raise lacks("free or on-screen camera", "Give sim.render a camera_name.")
        size = int(height), int(width)
        ask = partial(self._remote.ask, "Render", camera=camera_name, height=size[0], width=size[1])
        image = ask(images=[((*size, 3), "u1")], kind="image").images[0]
        return (image, ask(images=[(size, "f4")], kind="depth").images[0]) if depth else image


def _number_of(kind: str, names: list[str], name: str) -> int:
    if name not in names:
        raise ValueError(f"No {kind} is named {name!r}. Choose from: {', '.join(names)}.")
    return names.index(name)
