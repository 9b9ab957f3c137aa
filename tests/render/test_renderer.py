"""The CPU renderer against stock's frames and against MuJoCo's OpenGL on Mesa."""

import dataclasses
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.pixels import MAX_FRAME_ERROR, MAX_SHARE_FAR_OFF, Difference, compare_task
from libero_rig import InputError
from libero_rig._support import compiled
from libero_rig.render import get_renderer
from libero_rig.render.software import layout
from libero_rig.render.software import renderer as software
from libero_rig.render.software.assets import load_assets
from libero_rig.render.software.framebuffer import Framebuffer
from libero_rig.render.software.posing import PosedScene
from libero_rig.render.software.renderer import EnvRenderer, SoftwareRenderer
from libero_rig.suites import CAMERAS, SCENE_CAMERA, WRIST_CAMERA
from tests.stock import IDLE, episode_of, every_task, require_opengl, stock_with_cameras, wander


def assert_same_look(ours, theirs):
    difference = Difference.between(ours, theirs)
    assert difference.mean <= MAX_FRAME_ERROR
    assert difference.share_far_off < MAX_SHARE_FAR_OFF


def aimed(view, position, target):
    backward = np.subtract(position, target) / np.linalg.norm(np.subtract(position, target))
    right = np.cross((0, 0, 1), backward) / np.linalg.norm(np.cross((0, 0, 1), backward))
    matrix = np.column_stack([right, np.cross(backward, right), backward])
    return view._replace(camera_pose=np.r_[position, matrix.ravel()])


@pytest.mark.integration
@pytest.mark.parametrize(("suite", "task"), every_task([("libero_10", 9)]))
def test_every_size_moment_and_visible_fault_matches_opengl(suite, task):
    require_opengl()
    differences = [frame.difference for frame in compare_task(suite, task)]
    assert max(difference.mean for difference in differences) <= MAX_FRAME_ERROR
    assert max(difference.share_far_off for difference in differences) < MAX_SHARE_FAR_OFF
    assert np.mean([difference.mean for difference in differences]) <= 0.5


@pytest.mark.integration
def test_both_renderers_show_stocks_instant_and_its_burner():
    """The arm moves fast, so a frame from one substep later would differ."""
    with stock_with_cameras("libero_goal", 7) as stock:
        stock.begin(4, settle=False)
        episode = episode_of("libero_goal", 7, start=4, settle_steps=0)
        lit = []
        for index in range(8):
            if index == 5:
                episode.rig.data.joint("flat_stove_1_button").qpos = 0.499
                episode.rig.data.joint("flat_stove_1_button").qvel = 5.0
                stock.env.sim.data.set_joint_qpos("flat_stove_1_button", 0.499)
                stock.env.sim.data.set_joint_qvel("flat_stove_1_button", 5.0)
            theirs = stock.env.step([0.5, 1, 0, 0, 0, 0.5, -1])[0]
            episode.step([0.5, 1, 0, 0, 0, 0.5, -1])
            lit.append(episode.view(SCENE_CAMERA).burner_lit)
            for camera in CAMERAS if index >= 5 else ():
                frame = theirs[f"{camera}_image"]
                assert_same_look(episode.observe()[f"{camera}_image"], frame)
                reference = get_renderer("gl").draw(episode.view(camera), 256)
                assert Difference.between(reference, frame).mean < 0.005
    assert lit == [False] * 6 + [True] * 2


@pytest.mark.integration
@pytest.mark.parametrize(
    ("position", "target"),
    [((0.1, 0.3, 1.0), (-0.25, 0.2, 0.92)), ((-0.2, -0.05, 1.2), (-0.26, -0.3, 1.1)),
     ((0.5, 0.0, 1.5), (0.0, 0.3, 4.0)), ((0.0, 0.3, 0.905), (-0.3, 0.1, 0.9))],
    ids=["mirror", "glass", "sky", "near plane"],
)  # fmt: skip
def test_close_ups_match_opengl(position, target):
    require_opengl()
    view = episode_of("libero_goal", 7).view(SCENE_CAMERA)._replace(burner_lit=True)
    view = aimed(view, position, target)
    assert_same_look(get_renderer("cpu").draw(view, 200), get_renderer("gl").draw(view, 200))


@pytest.fixture(scope="module")
def views():
    """Frames between which the arm, the objects, the burner, the start and the task all change."""
    views = []
    for task, start in ((7, 0), (7, 1), (3, 0)):
        episode = episode_of("libero_goal", task, start=start)
        for index, action in enumerate(wander(start, 48, upward=-0.3)):
            episode.step(action)
            if index % 12 == 0:
                views += [
                    episode.view(camera)._replace(burner_lit=index == 24) for camera in CAMERAS
                ]
    return [(view, SoftwareRenderer().draw(view, 120)) for view in views]


@settings(max_examples=15)
@given(order=st.lists(st.integers(0, 23), min_size=20, max_size=20))
def test_a_frame_is_the_same_bits_whatever_was_drawn_before(views, order):
    renderer = get_renderer("cpu")
    for index in order:
        view, alone = views[index]
        frame = renderer.draw(view, 120)
        assert np.array_equal(frame, alone)
        frame[:] = 0


def shifted(view, body, offset_m):
    body_poses = view.body_poses.copy()
    body_poses[body, :3] += offset_m
    return view._replace(body_poses=body_poses)


@settings(max_examples=5)
@given(
    st.lists(st.sampled_from(["table", "plate_1_main", "robot0_link5", "stand still"]), max_size=12)
)
def test_a_backdrop_follows_whichever_parts_move_and_rest(moves):
    episode, renderer = episode_of("libero_goal", 7), EnvRenderer()
    view, model = aimed(episode.view(SCENE_CAMERA), (1.2, 0.3, 1.4), (0, 0, 0.8)), episode.rig.model
    for name in ["robot0_link5", "robot0_link5", "table", *moves, *["robot0_link5"] * 4]:
        if name != "stand still":
            view = shifted(view, model.body(name).id, (0.06, -0.1, 0))
        assert np.array_equal(renderer.draw(view, (45, 70)), EnvRenderer().draw(view, (45, 70)))


@pytest.mark.parametrize("mover", [0, 1])
def test_the_later_of_two_coinciding_parts_shows_whichever_is_in_the_backdrop(mover, monkeypatch):
    episode, assets = episode_of("libero_spatial", 2), load_assets("libero_spatial", 2)
    bowls = [episode.rig.model.body(f"akita_black_bowl_{n}_main").id for n in (1, 2)]
    parts = assets.parts.copy()
    parts["colour"][parts["body"] == bowls[1]] = 1, 0, 0
    painted = dataclasses.replace(assets, parts=parts)
    monkeypatch.setattr(software, "load_assets", lambda *_: painted)
    renderer, view = EnvRenderer(), episode.view(SCENE_CAMERA)
    renderer.draw(view, 64)
    view.body_poses[bowls[mover]] = view.body_poses[bowls[1 - mover]]
    assert np.array_equal(renderer.draw(view, 64), EnvRenderer().draw(view, 64))


@settings(max_examples=25)
@given(st.tuples(*[st.floats(-0.8, 0.8)] * 2), st.floats(0.85, 1.5), st.floats(20, 135))
def test_culling_under_the_table_changes_no_sample(place, height_m, fov_degrees):
    view = episode_of("libero_goal", 7).view(WRIST_CAMERA)._replace(fov_degrees=fov_degrees)
    view = aimed(view, (*place, height_m), (-0.313, 0.017, 0.6))
    scene = PosedScene(load_assets("libero_goal", 7), view, 48, 48)
    culled, whole = (
        Framebuffer(scene.whole).rasterise_opaque(seen, scene.whole)
        for seen in (scene.direct(), scene.direct()._replace(occluder=layout.NO_PART))
    )
    assert np.array_equal(culled.inverse_depth, whole.inverse_depth)
    if height_m > 1.1 and max(map(abs, place)) < 0.4:
        assert culled.part_end.max() < whole.part_end.max()


def test_backdrops_take_bounded_memory_and_are_dropped_with_their_frames(views, monkeypatch):
    monkeypatch.setattr(software, "BACKDROP_PIXELS", 2 * 32**2)
    renderer, held = SoftwareRenderer(), []
    for camera in range(40):
        for view, _ in views[0:4:2]:
            renderer.draw(view._replace(fov_degrees=40 + camera), 32)
        held.append([drawn.backdrop is not None for drawn in renderer._drawn.values()])
    assert max(map(sum, held)) == 2 and any(latest[-1] for latest in held[2:])


def test_threads_that_share_an_environments_renderer_get_the_same_bits(views):
    renderer, twice = EnvRenderer(), views[:8] * 2
    with ThreadPoolExecutor(3) as pool:
        frames = list(pool.map(lambda pair: renderer.draw(pair[0], 120), twice))
    assert all(
        np.array_equal(frame, alone) for frame, (_, alone) in zip(frames, twice, strict=True)
    )


def test_each_unchecked_kernel_is_only_ever_given_one_set_of_types(views, monkeypatch):
    given = defaultdict(set)

    def checked(kernel, *arguments):
        given[kernel.__name__].add(types := tuple(map(numba.typeof, arguments)))
        return kernel.compile(types)(*arguments)

    monkeypatch.setattr(compiled._UncheckedKernel, "__call__", checked)
    renderer, odd = EnvRenderer(), np.asfortranarray(views[0][0].body_poses, np.float32)
    for view in [view for view, _ in views[:8]] + [views[0][0]._replace(body_poses=odd)]:
        for size in (64, (17, 30)):
            renderer.draw(view, size)
            renderer.segment(view, size, solid=True, centred=size == 64)
    assert {"blend", "has_tie", "resolve", "stencil"} < set(given)
    assert {len(types) for types in given.values()} == {1}


def test_the_widest_frame_is_drawn_and_a_wider_one_is_refused(views):
    view = views[0][0]._replace(fov_degrees=0.2)
    wide, narrow = (SoftwareRenderer().draw(view, (16, side)) for side in (layout.MAX_SIDE_PX, 64))
    assert_same_look(wide[:, layout.MAX_SIDE_PX // 2 - 32 :][:, :64], narrow)
    with pytest.raises(InputError, match="at most 4096 pixels"):
        SoftwareRenderer().draw(view, (16, layout.MAX_SIDE_PX + 1))


def test_the_object_map_agrees_with_rays_cast_at_the_full_model():
    episode = episode_of("libero_object", 0)
    for _ in range(10):
        episode.step(IDLE)
    model = episode.rig.scene.compile_full_model()
    data = mujoco.MjData(model)
    data.qpos = episode.rig.data.qpos
    mujoco.mj_kinematics(model, data)
    view, drawn = episode.view(SCENE_CAMERA), np.array([0, 1, 0, 0, 0, 0], np.uint8)
    seen, geom, agreed = get_renderer("cpu").segment(view, 32), np.zeros(1, np.int32), []
    for row, column in np.ndindex(32, 32):
        offsets = (np.array([column, row]) - 15.5) / 16 * np.tan(np.radians(view.fov_degrees) / 2)
        ray = view.camera_pose[3:].reshape(3, 3) @ (*offsets, -1)
        depth_m = mujoco.mj_ray(model, data, view.camera_pose[:3], ray, drawn, 1, -1, geom)
        same_body = seen.body[row, column] == model.geom_bodyid[geom[0]]
        agreed.append(same_body and abs(seen.depth_m[row, column] - depth_m) < 1e-3)
    assert np.mean(agreed) > 0.99
    assert len(np.unique(seen.body)) > 8


@settings(max_examples=25)
@given(st.tuples(*[st.floats(-1, 1)] * 3), st.integers(16, 100), st.floats(5, 135))
def test_no_sample_slips_between_triangles(offset, size, fov_degrees):
    view = episode_of("libero_10", 9).view(WRIST_CAMERA)._replace(fov_degrees=fov_degrees)
    view = aimed(view, np.add((0, 0, 1.2), offset), (0.013, 0.017, 0.9))
    scene = PosedScene(load_assets("libero_10", 9), view, size, size)
    # The sky is behind everything, so slot 0 is a hole.
    layer = Framebuffer(scene.whole).rasterise_opaque(scene.direct(), scene.whole)
    assert scene.unfolded(layer.slot.all(axis=2)).all()
    assert get_renderer("cpu").draw(view, size).shape == (size, size, 3)


def test_threads_that_all_draw_their_first_frame_at_once_get_the_same_bits():
    code = (
        "import libero_rig; from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "envs = [libero_rig.make('libero_goal', task % 2, image_size=64) for task in range(12)]\n"
        "seen = [env.reset(options={'start': 0})[0] for env in envs]\n"
        "frames = list(Pool(12).map(lambda o: o['agentview_image'].tobytes(), seen))\n"
        "assert frames == frames[:2] * 6"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_missing_opengl_gets_one_line():
    code = (
        "import sys, libero_rig; env = libero_rig.make('libero_10', 9, renderer='gl')\n"
        "sys.modules.update(dict.fromkeys(['mujoco.egl', 'mujoco.osmesa', 'mujoco.cgl']))\n"
        "try: env.reset()[0]['agentview_image']\n"
        "except libero_rig.RigError as error: print(error)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.startswith("Can't start OpenGL")
    assert printed.count("\n") == 1
