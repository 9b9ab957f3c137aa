"""Chooses stored episodes, and shows them as videos and as a contact sheet."""

import heapq
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from libero_rig import render
from libero_rig._support.text import digest_of
from libero_rig.conditions import TOGETHER, Condition
from libero_rig.errors import InputError, require_count, require_index, require_name
from libero_rig.execution.pool import parallel_map
from libero_rig.failures.account import CAUSES
from libero_rig.faults.plugins import known_faults
from libero_rig.report.video import EpisodeVideo, caption, encode, frames_of
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Row
from libero_rig.spec import EpisodeKey
from libero_rig.studies.failures import Replays, can_simulate
from libero_rig.suites import NOMINAL, suite_named
from libero_rig.tasks.scene import prepare_scenes

SHEET_FORMATS = {".jpg": "JPEG", ".png": "PNG"}
SHEET_COLUMNS = 8
# JPEG's limit on a side.
MAX_SHEET_PIXELS = 65_500


class Shown(NamedTuple):
    """What was made of one episode."""

    video: bytes
    # Its part of a contact sheet.
    strips: list[np.ndarray]
    # The episodes in it that end otherwise here than they are stored, each with how.
    doubts: dict[EpisodeKey, str]


def choose_episodes(folder: RunFolder, count: int, **where: Any) -> list[Row]:
    """Choose up to `count` episodes that match: failures first, and those under milder faults.

    Each field has one value or a list of them, and a `variant` may be the name of a rig.
    """
    given = {f: v if isinstance(v, list) else [v] for f, v in where.items() if v is not None}
    require_count("count", count)
    for suite in given.get("suite", ()):
        suite_named(suite)
    for axis in given.get("axis", ()):
        require_name("axis", axis, (NOMINAL, TOGETHER, *known_faults()))
    for failure in given.get("failure", ()):
        require_name("cause of failure", failure, CAUSES)
    allowed = {field: set(values) for field, values in given.items()}
    if "variant" in given:
        allowed["variant"] |= {
            name
            for name in folder.variants()
            if (rig := Condition(variant=name)).kind == "rig" and rig.rig_name in given["variant"]
        }
    rows = map(Replays(folder).explained, folder.rows())
    fitting = (row for row in rows if all(getattr(row, f) in allowed[f] for f in allowed))
    chosen = heapq.nsmallest(count, fitting, key=_worth_showing)
    if not chosen:
        named = (f"{field} {' or '.join(map(str, values))}" for field, values in given.items())
        wanted = ", ".join(named) or "any episode"
        raise InputError(f"{folder.path} doesn't hold {wanted}. `export` lists what it holds.")
    return [row for row in chosen if row.scored] or chosen[:1]


def _worth_showing(row: Row) -> tuple[int, ...]:
    """Lower comes first. An episode with no fault has no twin to show what the fault did."""
    by_kind = row.axis == NOMINAL, bool(row.variant), row.axis != TOGETHER
    return not row.scored, row.success, *by_kind, row.level, row.start


@dataclass(frozen=True)
class Projector:
    """Shows one folder's episodes. With `twin`, the same start's nominal episode comes first."""

    path: Path
    # The videos' format, or "" for none.
    suffix: str
    has_sheet: bool = False
    twin: bool = False
    size: int = 256
    renderer: str | None = None

    def show_all(
        self, rows: Sequence[Row], workers: int | None = None
    ) -> Iterator[tuple[Row, Shown]]:
        """Yield what is made of each episode as it is finished. Several share the cores."""
        require_index("image size", self.size, render.IMAGE_SIZES)
        require_count("workers", workers)
        if self.has_sheet and len(rows) * (1 + self.twin) * 2 * (self.size + 24) > MAX_SHEET_PIXELS:
            raise InputError("That is too much for one contact sheet. Lower `count` or `size`.")
        if len(rows) == 1:
            yield rows[0], self.show(rows[0])
            return
        folder = RunFolder(self.path)
        sound = (row for row in rows if can_simulate(folder, row, may_download=True))
        prepare_scenes(tasks := sorted({row.key.task_id for row in sound}))
        renderer = self.renderer or folder.provenance.renderer
        render.prepare(require_name("renderer", renderer, render.RENDERERS), tasks)
        yield from parallel_map(self.show, rows, workers=workers, label="Replaying")

    def show(self, row: Row) -> Shown:
        """Make one episode's video and its part of a contact sheet."""
        folder = RunFolder(self.path)
        keys = dict.fromkeys([row.key.nominal, row.key] if self.twin else [row.key])

        def begun() -> list[EpisodeVideo]:
            renderer = self.renderer or folder.provenance.renderer
            return [EpisodeVideo(folder, key, self.size, renderer) for key in keys]

        video, strips = b"", []
        if self.suffix:
            video = encode(map(np.hstack, frames_of(videos := begun())), self.suffix)
        if self.has_sheet:
            videos = begun()
            strips = [strip(each, row if each.row.key == row.key else each.row) for each in videos]
        doubts = {each.row.key: each.finding for each in videos if not each.finding.confirmed}
        return Shown(video, strips, {key: finding.reason for key, finding in doubts.items()})


def strip(video: EpisodeVideo, row: Row, columns: int = SHEET_COLUMNS) -> np.ndarray:
    """Return an episode at evenly spaced steps, one camera over the other, under its name."""
    moments = []
    for column in range(columns):
        cameras = video.cameras(round(video.steps * column / (columns - 1)))
        moments.append(
            np.vstack([caption(cameras[0].shape[1], f"{video.seconds:.1f} s"), *cameras])
        )
    word, colour = video.ending()
    if word == "failure" and row.progress is not None:
        word = f"{row.failure}, progress {row.progress:.2f}"
    frames = np.hstack(moments)
    return np.vstack([caption(frames.shape[1], str(row.key), word, colour), frames])


def contact_sheet(strips: Sequence[np.ndarray], suffix: str) -> bytes:
    """Return strips, one under the other, as a file of one of the `SHEET_FORMATS`."""
    file = io.BytesIO()
    Image.fromarray(np.vstack(strips)).save(file, SHEET_FORMATS[suffix], quality=88)
    return file.getvalue()


def file_name(key: EpisodeKey) -> str:
    """Return a name for an episode's video that no other episode has, and any file system takes."""
    variant = f"-{digest_of(key.variant, 8)}" if key.variant else ""
    name = f"{key.suite}-task{key.task}-{key.axis}-level{key.level}-start{key.start}{variant}"
    return re.sub(r"[^\w-]", "_", name) + ".mp4"
