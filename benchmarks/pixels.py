"""The CPU renderer against MuJoCo's OpenGL: `python -m benchmarks.pixels [--worst FILE.png]`.

All 40 tasks, both cameras, three sizes, at the start and in mid-task, nominal and at level 5 of
each visible axis.
"""

import argparse
import heapq
from typing import NamedTuple

import numpy as np
from PIL import Image

from libero_rig.faults import FAULTS
from libero_rig.render import get_renderer
from libero_rig.suites import ALL_TASKS, CAMERAS, NOMINAL
from tests.stock import episode_of, play_scripted

SIZES = (128, 224, 256)
# In grey levels, of 255.
MAX_FRAME_ERROR, FAR_OFF = 1.0, 16
MAX_SHARE_FAR_OFF = 0.01


class Difference(NamedTuple):
    mean: float
    share_far_off: float

    @classmethod
    def between(cls, ours, theirs):
        gaps = np.abs(ours.astype(int) - theirs)
        return cls(gaps.mean(), (gaps.max(axis=2) > FAR_OFF).mean())


class Frame(NamedTuple):
    difference: Difference
    label: str
    ours: np.ndarray
    theirs: np.ndarray


def start_and_middle(episode):
    views = [[episode.view(camera) for camera in CAMERAS]]
    play_scripted(episode, lambda e: views.append([e.view(camera) for camera in CAMERAS]))
    return {"start": views[0], "middle": views[len(views) * 2 // 3]}


def compare_task(suite, task):
    axes = [axis for axis, fault in FAULTS.items() if fault.observable and fault.scored]
    axes = [axis for axis in axes if suite in FAULTS[axis].suites]
    for index, axis in enumerate([NOMINAL, *axes]):
        # A different start each time, so that the tasks between them take in every direction.
        episode = episode_of(suite, task, axis, 0 if axis == NOMINAL else 5, start=task + index)
        for moment, views in start_and_middle(episode).items():
            for camera, view in zip(CAMERAS, views, strict=True):
                for size in SIZES:
                    ours, theirs = (get_renderer(name).draw(view, size) for name in ("cpu", "gl"))
                    label = f"{suite} {task}, {axis}, {moment}, {camera}, {size} px"
                    yield Frame(Difference.between(ours, theirs), label, ours, theirs)


def side_by_side(frame):
    """Ours, OpenGL's, and their difference magnified ten times."""
    gap = (np.abs(frame.ours.astype(int) - frame.theirs) * 10).clip(0, 255).astype(np.uint8)
    strip = Image.fromarray(np.hstack([frame.ours, frame.theirs, gap])[::-1])
    return np.asarray(strip.resize((768, 256), Image.Resampling.NEAREST))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worst", help="save the worst frames side by side in this PNG")
    arguments = parser.parse_args()
    differences, by_mean, by_share = [], [], []
    for suite, task in ALL_TASKS:
        frames = list(compare_task(suite, task))
        differences += [frame.difference for frame in frames]
        by_mean = heapq.nlargest(2, by_mean + frames, lambda f: f.difference.mean)
        by_share = heapq.nlargest(2, by_share + frames, lambda f: f.difference.share_far_off)
        print(f"{suite} {task}: worst {max(f.difference.mean for f in frames):.2f}", flush=True)
    print(f"{len(differences)} frames, mean {np.mean([d.mean for d in differences]):.3f}/255")
    for frame in by_mean + by_share:
        mean, share = frame.difference
        print(f"{mean:.2f}/255, {share:.2%} off by over {FAR_OFF}: {frame.label}")
    if arguments.worst:
        Image.fromarray(np.vstack([side_by_side(f) for f in by_mean + by_share])).save(
            arguments.worst
        )


if __name__ == "__main__":
    main()
