"""MuJoCo as compiled code sees it: C functions by name, and its arrays as views."""

import ctypes
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding
import numpy as np
from numba import types

from libero_rig._support.compiled import inline_kernel
from libero_rig._support.physics import mujoco

_LIBRARY = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))


def _function(name: str, *arguments: types.Type) -> Any:
    """Bind a C function by name, since Numba won't cache code with a pointer."""
    llvmlite.binding.add_symbol(name, ctypes.cast(getattr(_LIBRARY, name), ctypes.c_void_p).value)
    return types.ExternalFunction(name, types.void(*arguments))


def _stage(name: str) -> Any:
    """Bind a C function of (model, data)."""
    return _function(name, types.intp, types.intp)


step1 = _stage("mj_step1")
step2 = _stage("mj_step2")
checkPos = _stage("mj_checkPos")
checkVel = _stage("mj_checkVel")
kinematics = _stage("mj_kinematics")
comPos = _stage("mj_comPos")
crb = _stage("mj_crb")
factorM = _stage("mj_factorM")
collision = _stage("mj_collision")
transmission = _stage("mj_transmission")
projectConstraint = _stage("mj_projectConstraint")
fwdVelocity = _stage("mj_fwdVelocity")
fwdActuation = _stage("mj_fwdActuation")
fwdAcceleration = _stage("mj_fwdAcceleration")
fwdConstraint = _stage("mj_fwdConstraint")
makeConstraint = _stage("mj_makeConstraint")
referenceConstraint = _stage("mj_referenceConstraint")
quat2Mat = _function("mju_quat2Mat", types.uintp, types.uintp)
local2Global = _function("mj_local2Global", types.intp, *[types.uintp] * 4, types.intc, types.uint8)

# The fields of mjContact that we touch, at their places in MuJoCo 3.2.7.
CONTACT = np.dtype(
    {
        "names": ["friction", "geom"],
        "formats": [("f8", 5), ("i4", 2)],
        "offsets": [112, 532],
        "itemsize": 576,
    }
)
# Likewise the single numbers of mjModel, with those of its options and statistics.
_HEADER_FIELDS: Any = {
    "nv": ("i4", 4),
    "ngeom": ("i4", 36),
    "o_margin": ("f8", 480),
    "integrator": ("i4", 584),
    "jacobian": ("i4", 592),
    "solver": ("i4", 596),
    "noslip_iterations": ("i4", 608),
    "disableflags": ("i4", 616),
    "bvactive": ("i4", 684),
    "meaninertia": ("f8", 1272),
}
HEADER = np.dtype(_HEADER_FIELDS)
# In mjData, counted from `energy`, whose address the Python bindings do reveal.
_NCON_OFFSET, _ARENA_OFFSET = -40, 24


class Engine(NamedTuple):
    """The addresses of one model and its data, and views of the arrays that kernels use."""

    model: int
    data: int
    # From here to `solver_niter`, each is mjData's array of that name.
    qpos: np.ndarray
    qvel: np.ndarray
    qacc_warmstart: np.ndarray
    ctrl: np.ndarray
    qfrc_bias: np.ndarray
    qM: np.ndarray
    cdof: np.ndarray
    subtree_com: np.ndarray
    xpos: np.ndarray
    xquat: np.ndarray
    xmat: np.ndarray
    geom_xpos: np.ndarray
    geom_xmat: np.ndarray
    site_xpos: np.ndarray
    site_xmat: np.ndarray
    solver_niter: np.ndarray
    ctrl_range: np.ndarray
    # After each iteration of the last solve.
    solver_gradients: np.ndarray
    warning_counts: np.ndarray
    contact_count: np.ndarray
    contacts: np.ndarray
    # One record, which is the model's own memory.
    header: np.ndarray


def bind(model: mujoco.MjModel, data: mujoco.MjData) -> Engine:
    """Return the kernels' view of a model and its data, valid while the caller keeps both."""
    energy = data.energy.ctypes.data
    arena = ctypes.c_void_p.from_address(energy + _ARENA_OFFSET).value or 0
    return Engine(
        model=model._address,
        data=data._address,
        **arrays_of(data, Engine),
        ctrl_range=model.actuator_ctrlrange,
        solver_gradients=data.solver.gradient,
        warning_counts=data.warning.number,
        contact_count=_view(energy + _NCON_OFFSET, np.dtype("i4"), 1),
        contacts=_view(arena, CONTACT, model.narena // CONTACT.itemsize),
        header=_view(model._address, HEADER, 1),
    )


def arrays_of(owner: mujoco.MjModel | mujoco.MjData, fields: type[NamedTuple]) -> dict[str, Any]:
    """Return those of a model's or its data's arrays that a named tuple has fields for."""
    found = {name: getattr(owner, name, None) for name in fields._fields}
    return {name: array for name, array in found.items() if isinstance(array, np.ndarray)}


def _view(address: int, dtype: np.dtype, count: int) -> np.ndarray:
    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype)


def use_collider(model: mujoco.MjModel, collider: str) -> None:
    """Choose the collision test for convex shapes, in a model that has LIBERO's: "libccd"."""
    if collider == "native":
        model.opt.enableflags |= mujoco.mjtEnableBit.mjENBL_NATIVECCD


def has_callbacks() -> bool:
    """Return whether the user has given MuJoCo a function that adds forces in every substep."""
    return bool(mujoco.get_mjcb_control() or mujoco.get_mjcb_passive())


def restore_model(model: mujoco.MjModel, original: mujoco.MjModel) -> None:
    """Overwrite `model` in place, so that references to it and its arrays stay good."""
    _LIBRARY.mj_copyModel(ctypes.c_void_p(model._address), ctypes.c_void_p(original._address))


@inline_kernel
def has_warned(engine: Engine) -> bool:
    """Return whether MuJoCo has met a huge or non-finite value, or has run out of room."""
    for count in engine.warning_counts:  # noqa: SIM110 (Numba has no generator expressions)
        if count != 1:
            return True
    return False
