"""Takes the degrees of freedom of held trees out of MuJoCo's sight.

The solver's matrices are dense, so it pays for every degree of freedom in the scene. Here those of
moving trees are renumbered to come first, and the model is told that there are no more. The arm
keeps its numbers. `widen` undoes it all, before the step's last substep.
"""

from typing import NamedTuple

import numpy as np

from libero_rig._support.compiled import inline_kernel
from libero_rig._support.physics import mujoco
from libero_rig.sim import engine as mj
from libero_rig.sim.algebra import copy
from libero_rig.sim.engine import Engine
from libero_rig.sim.resting import RestingState

# With any other choice, MuJoCo reads tables that it made for the whole scene.
EULER, NEWTON = int(mujoco.mjtIntegrator.mjINT_EULER), int(mujoco.mjtSolver.mjSOL_NEWTON)
SPARSE = int(mujoco.mjtJacobian.mjJAC_SPARSE)
# From this many degrees of freedom, MuJoCo chooses sparse matrices by itself.
SPARSE_FROM = 60

BODY = np.dtype([("dofnum", "i4"), ("mass", "f8")])


class Narrowing(NamedTuple):
    """The arrays that narrowing changes, and the values that they go back to."""

    # Each array that has a row for each degree of freedom, as 32-bit words.
    rows: tuple[np.ndarray, ...]
    # The model's arrays of these names.
    dof_parentid: np.ndarray
    dof_simplenum: np.ndarray
    jnt_dofadr: np.ndarray
    jnt_limited: np.ndarray
    body_dofadr: np.ndarray
    body_dofnum: np.ndarray
    body_mass: np.ndarray
    # For each degree of freedom its new number, and for each new number the old one.
    new_number: np.ndarray
    old_number: np.ndarray
    own_bodies: np.ndarray
    own_limited: np.ndarray
    own_meaninertia: np.ndarray
    scratch: np.ndarray


def make_narrowing(model: mujoco.MjModel, data: mujoco.MjData, rest: RestingState) -> Narrowing:
    """Return the arrays for a model and its data, which are not narrowed."""
    by_dof = [getattr(model, name) for name in dir(model) if name.startswith("dof_")]
    by_dof += [data.qvel, data.qacc_warmstart, data.qfrc_applied]
    by_dof += [rest.dof_tree, rest.qvel, rest.warm_start]
    rows = tuple(array.reshape(model.nv, -1).view("i4") for array in by_dof)
    return Narrowing(
        rows=rows,
        **mj.arrays_of(model, Narrowing),
        new_number=np.zeros(model.nv, int),
        old_number=np.zeros(model.nv, int),
        own_bodies=np.zeros(model.nbody, BODY),
        own_limited=model.jnt_limited.copy(),
        own_meaninertia=np.zeros(1),
        scratch=np.zeros(max(array.size for array in rows), "i4"),
    )


@inline_kernel
def narrow(engine: Engine, narrowing: Narrowing, rest: RestingState) -> None:
    """Leave the model only the degrees of freedom of trees that are not held."""
    widen(engine, narrowing)
    header, moving = engine.header[0], _put_moving_first(narrowing, rest)
    is_dense = header.jacobian != SPARSE and moving < SPARSE_FROM
    is_plain = header.integrator == EULER and header.solver == NEWTON and is_dense
    if moving == header.nv or header.noslip_iterations or not is_plain:
        return
    _renumber(narrowing, narrowing.old_number, narrowing.new_number)
    _count_simple(narrowing.dof_simplenum, moving)
    # The solver's tolerance is in units of this product, which must stay as it is.
    narrowing.own_meaninertia[0] = header.meaninertia
    header.meaninertia *= header.nv / moving
    header.nv = moving
    for body in range(len(narrowing.own_bodies)):
        own = narrowing.own_bodies[body]
        own.dofnum, own.mass = narrowing.body_dofnum[body], narrowing.body_mass[body]
        if rest.held[rest.body_tree[body]]:
            # Without mass, it is also spared the working out of the air's drag.
            narrowing.body_dofnum[body], narrowing.body_mass[body] = 0, 0.0
    copy(narrowing.own_limited, narrowing.jnt_limited)
    for joint in range(len(narrowing.jnt_limited)):
        if narrowing.jnt_dofadr[joint] >= moving:
            narrowing.jnt_limited[joint] = 0


@inline_kernel
def widen(engine: Engine, narrowing: Narrowing) -> None:
    """Give the model back all its degrees of freedom, under their own numbers."""
    header = engine.header[0]
    if header.nv == len(engine.qvel):
        return
    header.nv, header.meaninertia = len(engine.qvel), narrowing.own_meaninertia[0]
    _renumber(narrowing, narrowing.new_number, narrowing.old_number)
    _count_simple(narrowing.dof_simplenum, header.nv)
    for body in range(len(narrowing.own_bodies)):
        own = narrowing.own_bodies[body]
        narrowing.body_dofnum[body], narrowing.body_mass[body] = own.dofnum, own.mass
    copy(narrowing.jnt_limited, narrowing.own_limited)


@inline_kernel
def _put_moving_first(narrowing: Narrowing, rest: RestingState) -> int:
    """Choose the new numbers, and return how many degrees of freedom move."""
    moving = 0
    for tree in rest.dof_tree:
        moving += not rest.held[tree]
    next_moving, next_held = 0, moving
    for dof in range(len(rest.dof_tree)):
        is_held = rest.held[rest.dof_tree[dof]]
        number = next_held if is_held else next_moving
        narrowing.new_number[dof], narrowing.old_number[number] = number, dof
        next_moving, next_held = next_moving + (not is_held), next_held + is_held
    return moving


@inline_kernel
def _renumber(narrowing: Narrowing, source: np.ndarray, target: np.ndarray) -> None:
    """Fill each row from the row that `source` names, and map each reference through `target`."""
    for rows in narrowing.rows:
        count, width = rows.shape
        for word in range(count * width):
            narrowing.scratch[word] = rows.flat[word]
        for dof in range(count):
            if source[dof] != dof:
                for word in range(width):
                    rows[dof, word] = narrowing.scratch[source[dof] * width + word]
    for numbers in (narrowing.dof_parentid, narrowing.jnt_dofadr, narrowing.body_dofadr):
        for index in range(len(numbers)):
            if numbers[index] >= 0:
                numbers[index] = target[numbers[index]]


@inline_kernel
def _count_simple(simple: np.ndarray, count: int) -> None:
    """Recount each run of degrees of freedom whose inertia is diagonal, as MuJoCo keeps them."""
    run = 0
    for dof in range(count - 1, -1, -1):
        run = run + 1 if simple[dof] else 0
        simple[dof] = run
