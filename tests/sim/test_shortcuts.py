"""The inner substeps' shortcuts, against the same substeps without them, also on edited models."""

import copy

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from libero_rig.sim.engine import HEADER
from libero_rig.sim.rig import GRIP_SITE
from tests.stock import episode_of

# It comes after other objects, so that narrowing must move its degrees of freedom.
PLATE = "plate_1_main"
STEPS = 12


def geoms(model, body):
    return np.flatnonzero(model.geom_bodyid == model.body(body).id)


def longer_pads(model, _):
    for geom in geoms(model, "gripper0_finger_joint1_tip"):
        model.geom_size[geom] = model.geom_aabb[geom, 3:] = 0.03
        model.geom_rbound[geom] = 0.06
        model.bvh_aabb[model.body_bvhadr[model.geom_bodyid[geom]], 3:] = 0.06


def fatter_links(model, _):
    model.mesh_vert *= 1.2


def margins(model, _):
    model.geom_margin[geoms(model, "gripper0_rightfinger")] = 0.02
    model.body_margin[model.body("gripper0_rightfinger").id] = 0.02


def pushed_plate(model, data):
    data.qfrc_applied[model.body(PLATE).dofadr[0]] = 0.2


def pressed_objects(model, data):
    data.xfrc_applied[model.body_treeid > 0, 2] = -1e-12


def option(name, value):
    return pytest.param(lambda model, _: setattr(model.opt, name, value), id=f"{name}={value}")


EDITS = [
    pytest.param(lambda *_: None, id="none"),
    margins,
    pushed_plate,
    pressed_objects,
    option("enableflags", int(mujoco.mjtEnableBit.mjENBL_NATIVECCD)),
    option("integrator", int(mujoco.mjtIntegrator.mjINT_IMPLICITFAST)),
    option("jacobian", int(mujoco.mjtJacobian.mjJAC_SPARSE)),
    option("noslip_iterations", 1),
]


@pytest.fixture(scope="module")
def above_the_plate():
    """A rig whose plate is at rest, and the absolute command that presses on it."""
    rig = episode_of("libero_goal", 5, cameras=()).rig
    turn = Rotation.from_matrix(rig.data.site(GRIP_SITE).xmat.reshape(3, 3)).as_rotvec()
    press = np.r_[rig.data.body(PLATE).xpos, turn, -1]
    for _ in range(40):
        rig.advance(press + np.eye(7)[2] * 0.05, absolute=True, substeps=25)
    assert rig.buffers.rest.still[rig.model.body_treeid[rig.model.body(PLATE).id]]
    return rig, press


def edited(rig, edit, *, hides=True):
    rig = copy.deepcopy(rig)
    edit(rig.model, rig.data)
    if not hides:
        # MuJoCo ignores this margin unless a flag is set, but it makes each box hold the scene.
        rig.model.opt.o_margin = 10
    return rig


def model_bytes(model):
    buffer = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return buffer.tobytes()


def test_the_header_has_mujocos_layout(above_the_plate):
    rig = copy.deepcopy(above_the_plate[0])
    model, header = rig.model, rig.buffers.engine.header
    assert (header["nv"], header["ngeom"]) == (model.nv, model.ngeom)
    for value, name in enumerate(HEADER.names[2:], 101):
        owner = {"meaninertia": model.stat, "bvactive": model.vis.global_}.get(name, model.opt)
        setattr(owner, name, value)
        assert header[name] == value


# The last two begin deep in contact, where only equal bits stay together.
@pytest.mark.parametrize("edit", [*EDITS, longer_pads, fatter_links])
def test_hiding_far_bodies_changes_no_bit_and_leaves_the_model_as_it_was(above_the_plate, edit):
    rig, press = above_the_plate
    hiding, plain = edited(rig, edit), edited(rig, edit, hides=False)
    before = model_bytes(hiding.model)
    for _ in range(STEPS):
        assert all(one.advance(press, absolute=True, substeps=25) for one in (hiding, plain))
        assert np.array_equal(hiding.checkpoint(), plain.checkpoint())
    assert model_bytes(hiding.model) == before
    assert np.array_equal(hiding.data.qfrc_applied, edited(rig, edit).data.qfrc_applied)


def swapped_axes(model, _):
    model.mesh_vert[:] = model.mesh_vert[:, ::-1].copy()


def turned_geoms(model, _):
    model.geom_sameframe[:] = 0
    model.geom_quat[:] = Rotation.random(model.ngeom, 0).as_quat()


def outline(model, geom):
    """Points of a mesh, or of a cylinder's two rims, in its own frame."""
    if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:
        mesh = model.mesh(model.geom_dataid[geom])
        return model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
    angles = np.arange(32) * np.pi / 16
    rim = np.c_[np.cos(angles), np.sin(angles), np.ones(32)] * model.geom_size[geom, [0, 0, 1]]
    return np.r_[rim, -rim]


@pytest.mark.parametrize("edit", [lambda *_: None, fatter_links, swapped_axes, turned_geoms])
def test_boxes_hold_their_meshes_and_cylinders_after_an_edit_between_steps(above_the_plate, edit):
    rig, press = above_the_plate
    rig = copy.deepcopy(rig)
    model, data, kinds = rig.model, rig.data, mujoco.mjtGeom
    rig.advance(press, absolute=True, substeps=1)
    edit(model, data)
    rig.advance(press, absolute=True, substeps=1)
    for kind in (kinds.mjGEOM_MESH, kinds.mjGEOM_CYLINDER):
        assert kind in model.geom_type
        for geom in np.flatnonzero(model.geom_type == kind):
            body, box = data.body(model.geom_bodyid[geom]), rig.buffers.near.geom_boxes[geom]
            points = outline(model, geom) @ data.geom_xmat[geom].reshape(3, 3).T
            in_body = (points + data.geom_xpos[geom] - body.xpos) @ body.xmat.reshape(3, 3)
            assert (np.abs(in_body - box[:3]) <= box[3:] + 1e-9).all()


@pytest.mark.parametrize("edit", EDITS)
def test_a_step_gives_what_as_many_whole_substeps_give(above_the_plate, edit):
    rig, press = above_the_plate
    quick, whole = edited(rig, edit), edited(rig, edit, hides=False)
    for _ in range(STEPS // 2):
        quick.advance(press, absolute=True, substeps=25)
        for _ in range(25):
            whole.advance(press, absolute=True, substeps=1)
    plate = rig.model.jnt_qposadr[rig.model.body(PLATE).jntadr[0]] + np.arange(3)
    assert np.abs(whole.data.qpos - rig.data.qpos)[plate].max() > 1e-6
    for name in ("qpos", "geom_xpos", "cam_xpos", "subtree_com", "qM"):
        np.testing.assert_allclose(getattr(quick.data, name), getattr(whole.data, name), atol=1e-8)
    assert np.array_equal(quick.data.contact.geom, whole.data.contact.geom)


@pytest.mark.parametrize("install", [mujoco.set_mjcb_control, mujoco.set_mjcb_passive])
def test_a_callback_finds_the_whole_scene_in_every_substep(above_the_plate, install):
    rig, press = above_the_plate
    rig, seen = copy.deepcopy(rig), []
    install(lambda model, _: seen.append(model.nv))
    try:
        rig.advance(press, absolute=True, substeps=25)
    finally:
        install(None)
    assert seen == [rig.model.nv] * 25


def test_a_step_that_diverges_halfway_leaves_the_model_whole(above_the_plate):
    rig, press = above_the_plate
    rig, errors = copy.deepcopy(rig), np.zeros((25, 6))
    before, errors[10] = model_bytes(rig.model), np.nan
    assert not rig.advance(press, absolute=True, substeps=25, errors=errors)
    assert model_bytes(rig.model) == before
