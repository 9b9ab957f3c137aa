"""Draw the package's strip for each axis that has no diagram, and the pictures in docs/images.

A strip is six squares: nominal, then levels 1 to 5. Each is a camera's frame, or for a fault that
no single frame shows, a plot of what the simulator does under it.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import libero_rig
from libero_rig.faults import FAULTS, load_ladders
from libero_rig.replies import ReplyQueue
from libero_rig.suites import LEVELS, NOMINAL, SCENE_CAMERA

STRIPS = Path(libero_rig.__file__).parent / "data" / "pictures"
DOCS = Path(__file__).parents[1] / "docs" / "images"
TASK, START, SIZE, DOCS_SIZE, MARGIN = ("libero_goal", 8), 0, 256, 160, 36
SWEEP = [0, 1, -0.2, 0, 0, 0, -1]
CHUNK_STEPS = 5
VISIBLE = [axis for axis, fault in FAULTS.items() if fault.observable and fault.scored]


def begun(axis, level, **options):
    env = libero_rig.make(*TASK, axis if level else NOMINAL, level, **options)
    env.reset(options={"start": START})
    return env.episode


def after_each(episode, actions, measure):
    values = [measure(episode)]
    for action in actions:
        episode.step(action)
        values.append(measure(episode))
    return np.array(values)


def hand_cm(episode):
    return 100 * episode.rig.buffers.sample[0]["grip_pos"]


def travel_cm(episode, actions, along):
    positions = after_each(episode, actions, hand_cm)[:, along]
    return positions - positions[0]


def finger_gap_mm(episode):
    closing = [[0, 0, 0, 0, 0, 0, 1]] * 60
    return after_each(episode, closing, lambda e: 1000 * np.ptp(e.rig.data.qpos[7:9]))


def sag_cm(episode):
    return travel_cm(episode, np.zeros((20, 7)), along=2)


def creep_cm(episode):
    return travel_cm(episode, [[0, 0.1, 0, 0, 0, 0, 0]] * 20, along=1)


def misreading_mm(episode):
    swings = [[0, 0.5 * (-1) ** ((step + 5) // 10), 0, 0, 0, 0, 0] for step in range(40)]
    read = lambda e: 1000 * e.observe()["robot0_eef_pos"] - 10 * hand_cm(e)  # noqa: E731
    return after_each(episode, swings, read)[:, 1]


def progress_cm(episode):
    replies, actions = ReplyQueue(episode), []
    while len(actions) < 40:
        actions += list(replies.actions_for(np.tile([0, 0.3, 0, 0, 0, 0, 0], (CHUNK_STEPS, 1)))[0])
    return travel_cm(episode, actions[:40], along=1)


def frame_age_ms(episode):
    frames = after_each(episode, [np.multiply(SWEEP, 0.4)] * 40, lambda e: e.frame(SCENE_CAMERA))
    is_new = [True, *(frames[1:] != frames[:-1]).any(axis=(1, 2, 3))]
    steps = np.arange(len(frames))
    return 50 * (steps - np.maximum.accumulate(steps * is_new))


PLOTS = {
    "slow_gripper": (finger_gap_mm, "Gap of closing fingers, mm"),
    "hand_payload": (sag_cm, "Height of an idle hand, cm"),
    "joint_friction": (creep_cm, "Travel on a gentle command, cm"),
    "backlash": (misreading_mm, "Error in the hand's reading, mm"),
    "encoder_bias": (misreading_mm, "Error in the hand's reading, mm"),
    "inference_latency": (progress_cm, "Travel in chunks of 5 steps, cm"),
    "async_inference": (progress_cm, "Travel in chunks of 5 steps, cm"),
    "dropped_frames": (frame_age_ms, "Age of the frame, ms"),
}
DRAWN = [axis for axis, fault in FAULTS.items() if axis in VISIBLE or fault.ladder]


def frame(axis, level):
    # Twice the size smooths the edges, and would smooth away a fault of the pixels themselves.
    scale = 2 if axis in VISIBLE else 1
    episode = begun(axis, level, image_size=scale * SIZE)
    # Blur and delay show only in motion.
    for _ in range(0 if FAULTS[axis].observable else 14):
        episode.step(SWEEP)
    return Image.fromarray(episode.frame(FAULTS[axis].camera or SCENE_CAMERA)[::-1]).reduce(scale)


def plot(title, nominal, faulty, low, high):
    side, margin = 2 * SIZE, 2 * MARGIN
    image = Image.new("RGB", (side, side), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(28)
    left, right, top, bottom = margin + 16, side - 20, margin, side - margin
    pen.text((side / 2, margin / 2), title, "black", font, "mm")
    pen.line([(left, top), (left, bottom), (right, bottom)], "#999", 2)
    for y, value in ((top, high), (bottom, low)):
        pen.text((left - 10, y), f"{value:g}", "#555", font, "rm")
    pen.text((right, bottom + 10), f"{(len(nominal) - 1) / 20:g} s", "#555", font, "rt")
    for values, colour in ((nominal, "#aaa"), (faulty, "#d9600f")):
        ys = np.interp(values, (low, high), (bottom, top))
        points = zip(np.linspace(left, right, len(ys)), ys, strict=True)
        pen.line(list(points), colour, 6, joint="curve")
    return image.reduce(2)


@cache
def strip(axis):
    if axis not in PLOTS:
        return [frame(axis, level) for level in (0, *LEVELS)]
    measure, title = PLOTS[axis]
    curves = np.array([measure(begun(axis, level, image_size=64)) for level in (0, *LEVELS)])
    low, high = int(np.floor(curves.min() + 0.05)), int(np.ceil(curves.max() - 0.05))
    return [plot(title, curves[0], curve, low, high) for curve in curves]


def captioned(image, text, size=DOCS_SIZE):
    image = image.resize((size, size), Image.Resampling.LANCZOS)
    font, draw = ImageFont.load_default(12), ImageDraw.Draw(image)
    draw.rectangle((0, size - 18, size, size), fill="black")
    draw.text((4, size - 16), text.replace("·", " ").replace("σ ", ""), font=font)
    return image


def save(rows, path, quality=85):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.vstack([np.hstack(row) for row in rows])).save(path, quality=quality)


def draw_docs():
    ladders, sheet = load_ladders(), []
    for axis in VISIBLE:
        labels = [axis, *(ladders.label(axis, level) for level in LEVELS)]
        sheet.append([captioned(*pair) for pair in zip(strip(axis), labels, strict=True)])
    save(sheet, DOCS / "ladders.jpg")
    arms = [axis for axis in PLOTS if FAULTS[axis].stage == libero_rig.Fault.stage]
    cells = [captioned(strip(axis)[3], f"{axis} {ladders.label(axis, 3)}", SIZE) for axis in arms]
    cells.append(Image.new("RGB", (SIZE, SIZE), "white"))
    save([cells[:4], cells[4:]], DOCS / "mechanism.jpg")
    cells = [
        captioned(strip(axis)[4], f"{axis} {ladders.label(axis, 4)}", SIZE)
        for axis in DRAWN
        if axis not in (*VISIBLE, *arms)
    ]
    cells.insert(0, captioned(strip("jpeg")[0], NOMINAL, SIZE))
    save([cells[:5], cells[5:]], DOCS / "pipeline.jpg")


if __name__ == "__main__":
    for name in sys.argv[1:] or DRAWN:
        save([strip(name)], STRIPS / f"{name}.jpg", quality=80)
    if not sys.argv[1:]:
        draw_docs()
