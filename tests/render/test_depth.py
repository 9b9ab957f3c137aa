"""Depth, segmentation and camera matrices, and images that are not square."""

import mujoco
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from scipy.spatial import cKDTree

import libero_rig
from benchmarks.depth import WAYS, agreement
from benchmarks.pixels import MAX_FRAME_ERROR, Difference, start_and_middle
from libero_rig import InputError
from libero_rig.render import FAR_OVER_NEAR, get_renderer
from libero_rig.render.software.assets import load_assets
from libero_rig.render.software.renderer import SoftwareRenderer
from libero_rig.suites import CAMERAS, SCENE_CAMERA, WRIST_CAMERA
from tests.stock import IDLE, episode_of, every_task, require_opengl, stock_with_cameras, wander

TASK, SIZE = ("libero_goal", 3), (96, 128)
ACTIONS = wander(seed=1, steps=8, upward=0.3)


def clip_planes_m(scene):
    near_m = load_assets(scene.suite, scene.task).near_m
    return near_m, near_m * FAR_OVER_NEAR


def observed(axis="nominal", level=0, **settings):
    settings = {"depth": True, "segmentation": True, "image_size": SIZE} | settings
    episode = episode_of(*TASK, axis, level, **settings)
    for action in ACTIONS:
        episode.step(action)
    return episode.observe()


def points(seen, camera):
    """Each pixel's place in the world, as the docs tell users to find it, bottom row first."""
    depth_m = seen[f"{camera}_depth_m"][::-1]
    rows, columns = np.indices(depth_m.shape)
    pixels = np.dstack([columns, rows, np.ones_like(rows)])
    local = pixels @ np.linalg.inv(seen[f"{camera}_intrinsics"]).T * depth_m[..., None]
    to_world = seen[f"{camera}_extrinsics"]
    return (local @ to_world[:3, :3].T + to_world[:3, 3])[::-1]


def gap_between_cameras_m(seen, name):
    """From the wrist camera's points on an object to the scene camera's, for the nearer half."""
    label = seen["segmentation_names"].split().index(name)
    scene, wrist = (points(seen, c)[seen[f"{c}_segmentation"] == label] for c in CAMERAS)
    assert min(len(scene), len(wrist)) > 50
    return np.median(cKDTree(scene).query(wrist)[0])


@pytest.mark.integration
@pytest.mark.parametrize(("suite", "task"), every_task([("libero_goal", 3)]))
def test_both_renderers_give_the_same_depth_and_bodies(suite, task):
    require_opengl()
    views = start_and_middle(episode_of(suite, task))["middle"]
    for view in views:
        assert min(agreement(view, **WAYS["MuJoCo's depth image"])) > 0.99
        assert agreement(view, **WAYS["LIBERO's depth buffer"])[0] > 0.99
    ours, theirs = (get_renderer(name).draw(views[0], (100, 700)) for name in ("cpu", "gl"))
    assert Difference.between(ours, theirs).mean < MAX_FRAME_ERROR


@pytest.mark.integration
def test_depth_is_stocks_where_stock_samples_it_and_mujocos_at_the_centre():
    with stock_with_cameras(*TASK) as stock:
        stock.begin(0)
        sim, episode = stock.env.sim, episode_of(*TASK)
        near, far = clip_planes_m(episode.rig.scene)
        assert far == pytest.approx(sim.model.vis.map.zfar * sim.model.stat.extent)
        # Stock hides some markers by a negative alpha, which the pass for ids ignores.
        sim.model.site_rgba[:, 3] = 0
        for camera in CAMERAS:
            capture = episode.capture(camera, (120, 160))
            for is_mujocos in (False, True):
                # `mujoco.Renderer` takes its depth from the pass that draws segmentation.
                flags = sim._render_context_offscreen.scn.flags
                flags[mujoco.mjtRndFlag.mjRND_SEGMENT] = is_mujocos
                buffer = sim.render(160, 120, camera_name=camera, depth=True)[1].astype(float)
                ours = capture.depth_m(solid=is_mujocos, centred=is_mujocos)
                assert (np.abs(ours - near / (1 - buffer * (1 - near / far))) < 1e-3).mean() > 0.99


@pytest.mark.parametrize("renderer", ["cpu", pytest.param("gl", marks=pytest.mark.integration)])
def test_points_from_both_cameras_land_on_the_table_and_on_the_same_objects(renderer):
    if renderer == "gl":
        require_opengl()
    seen = observed(image_size=(240, 320), renderer=renderer)
    table_m = episode_of(*TASK).rig.scene.description.surface_height_m
    for camera in CAMERAS:
        heights_m = points(seen, camera)[seen[f"{camera}_segmentation"] == 0][:, 2]
        assert np.median(np.abs(heights_m - table_m)) < 1e-5
    for name in ("akita_black_bowl_1", "cream_cheese_1", "plate_1"):
        assert gap_between_cameras_m(seen, name) < 0.003


@pytest.mark.parametrize("axis", ["camera_position", "camera_fov", "wrist_camera", "camera_delay"])
def test_matrices_are_the_nominal_rigs_unless_the_true_ones_are_asked_for(axis):
    nominal, stale, true = observed(), observed(axis, 3), observed(axis, 3, camera_matrices="true")
    for key in (f"{camera}_{name}" for camera in CAMERAS for name in ("intrinsics", "extrinsics")):
        assert np.array_equal(stale[key], nominal[key])
    gaps_m = [gap_between_cameras_m(seen, "akita_black_bowl_1") for seen in (true, stale)]
    assert gaps_m[0] < 0.008 < gaps_m[1]


def test_on_the_nominal_rig_the_true_matrices_are_the_nominal_ones():
    nominal, true = observed(), observed(camera_matrices="true")
    for key in (f"{camera}_{name}" for camera in CAMERAS for name in ("intrinsics", "extrinsics")):
        np.testing.assert_allclose(true[key], nominal[key], atol=1e-12)


def test_the_wrists_nominal_pose_gives_away_no_clean_reading():
    clean, noisy, key = observed(), observed("proprio_noise", 5), f"{WRIST_CAMERA}_extrinsics"
    assert np.abs(noisy[key] - clean[key]).max() > 0.005
    reach = [np.linalg.norm(s[key][:3, 3] - s["robot0_eef_pos"]) for s in (clean, noisy)]
    assert reach[0] == pytest.approx(reach[1])


def test_nothing_is_drawn_until_it_is_read_and_depth_and_labels_share_a_pass(monkeypatch):
    calls, segment = [], SoftwareRenderer.segment
    monkeypatch.setattr(SoftwareRenderer, "draw", None)
    monkeypatch.setattr(
        SoftwareRenderer, "segment", lambda *a, **k: calls.append(1) or segment(*a, **k)
    )
    episode = episode_of(*TASK, depth=True, segmentation=True, image_size=SIZE)
    early, late = episode.observe(), episode.observe()
    assert early["agentview_extrinsics"].shape == (4, 4) and not calls
    early["agentview_depth_m"], early["agentview_segmentation"]
    assert len(calls) == 1
    episode.step(ACTIONS[0])
    assert np.array_equal(late["agentview_depth_m"], early["agentview_depth_m"])


@pytest.mark.parametrize(
    ("options", "added"),
    [
        ({}, set()),
        ({"depth": True}, {"depth_m", "intrinsics", "extrinsics"}),
        ({"camera_matrices": "true"}, {"intrinsics", "extrinsics"}),
        ({"segmentation": True}, {"segmentation"}),
    ],
)
def test_the_environment_gives_what_is_asked_for_within_its_space(options, added):
    env = libero_rig.make(*TASK, image_size=[24, 40], **options)
    seen = env.reset(seed=0)[0]
    assert {k.removeprefix("agentview_") for k in seen if "agentview" in k} == {"image"} | added
    assert seen["agentview_image"].shape == (24, 40, 3)
    assert seen in env.observation_space
    batch = SyncVectorEnv([lambda: env])
    batch.reset(seed=0)
    assert batch.step([IDLE])[0] in batch.observation_space


def test_a_wider_image_shows_more_at_its_sides():
    view = episode_of(*TASK).view(SCENE_CAMERA)
    square, wide, narrow = (get_renderer("cpu").draw(view, (64, w)) for w in (64, 100, 30))
    assert Difference.between(wide[:, 18:-18], square).mean < 0.05
    assert Difference.between(square[:, 17:-17], narrow).mean < 0.05


def test_the_sky_is_at_the_far_plane():
    view = episode_of(*TASK).view(SCENE_CAMERA)
    upward = view._replace(camera_pose=np.r_[0, 0, 9, np.diag([1.0, -1, -1]).ravel()])
    seen = get_renderer("cpu").segment(upward, 16)
    assert (seen.body == -1).all()
    assert seen.depth_m == pytest.approx(clip_planes_m(view.scene)[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_size": (64, 64, 3)}, r"a side, or \(height, width\)"),
        ({"image_size": (64, 4000)}, "16 to 1024"),
        ({"image_size": "64x48"}, "16 to 1024"),
        ({"camera_matrices": True}, "nominal, true"),
    ],
)
def test_what_cant_be_drawn_gets_one_line(options, message):
    with pytest.raises(InputError, match=message):
        libero_rig.make(*TASK, **options)
