"""A folder of demonstrations that is a LeRobotDataset, laid out as those of LIBERO are.

lerobot's own writer needs Python 3.12 and torch, runs in one process, and leaves unreadable files
if it is killed. So the files are written here. Each episode is a Parquet file, and joins the data
set when a new `meta` folder, which lists it, takes the place of the old one.
"""

import importlib.util
import itertools
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import msgspec

from libero_rig._support.text import one_line
from libero_rig.errors import InputError, RigError
from libero_rig.learning.demos import Demo
from libero_rig.learning.folder import PARTS, DemoFolder, TaskCounts
from libero_rig.learning.lerobot_layout import (
    CONTENTS_FILE,
    LEROBOT,
    OPENPI,
    DatasetContents,
    DatasetLayout,
)
from libero_rig.suites import TaskId


class LeRobotFolder(DemoFolder):
    """Demonstrations as lerobot reads them, and can merge them with HuggingFaceVLA/libero."""

    format, usual_image_size = "lerobot", 256
    layout: ClassVar[DatasetLayout] = LEROBOT

    @contextmanager
    def claimed(self, recipe: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder against other writers, if the recipe can be stored in this format."""
        if recipe["every"] != 1:
            raise InputError("A LeRobotDataset has the frames of every step. Leave out `every`.")
        if not importlib.util.find_spec("pyarrow"):
            raise RigError("A LeRobotDataset needs pyarrow. Run `pip install pyarrow`.")
        with super().claimed(recipe):
            yield

    def tally(self, task: TaskId) -> TaskCounts:
        """Count the task's tries in the data set, without the parts that wait to join it."""
        self._require_held()
        contents = self._contents()
        kept = sum((episode.suite, episode.task) == task for episode in contents.episodes)
        return TaskCounts(contents.tried.get(_name(task), 0), kept)

    def write_part(self, path: Path, demo: Demo, number: int) -> None:
        """Write to a new part the demonstration of the try that has this number."""
        _files().write_part(path, self.layout, demo, number)

    def _add(self, task: TaskId, tries: int, parts: list[Path]) -> None:
        contents = self._contents()
        if not (self.path / "meta").exists():
            # So episodes without a `meta` are never our leftovers, and are never cleared away.
            self._publish(contents)
        contents.tried[_name(task)] = tries
        for part in parts:
            with self._replacing(self.path / self.layout.file(len(contents.episodes))) as draft:
                contents.episodes.append(_files().number_part(part, draft, self.layout, contents))
        self._publish(contents)

    def _publish(self, contents: DatasetContents) -> None:
        meta, old, new = self._metas()
        # Users add files of their own there, as GR00T asks them to.
        if meta.exists():
            shutil.copytree(meta, new, symlinks=True)
        new.mkdir(exist_ok=True)
        (new / CONTENTS_FILE).write_bytes(msgspec.json.encode(contents))
        if contents.episodes:
            _files().write_meta(new, self.path, self.layout, contents, self._recipe["image_size"])
        self._require_held()
        if meta.exists():
            meta.rename(old)
        new.rename(meta)
        shutil.rmtree(old, ignore_errors=True)

    def _tidy(self) -> None:
        super()._tidy()
        meta, old, new = self._metas()
        if old.exists() and not meta.exists():
            old.rename(meta)
        for leftover in (old, new):
            shutil.rmtree(leftover, ignore_errors=True)
        # Episodes that never joined. Each still has its part.
        for unlisted in self._unlisted():
            unlisted.unlink()

    def _unlisted(self) -> list[Path]:
        numbers = itertools.count(len(self._contents().episodes))
        files = (self.path / self.layout.file(number) for number in numbers)
        return list(itertools.takewhile(Path.exists, files))[::-1]

    def _metas(self) -> tuple[Path, Path, Path]:
        return self.path / "meta", self.path / PARTS / "old-meta", self.path / PARTS / "new-meta"

    def _contents(self) -> DatasetContents:
        if not (self.path / "meta").exists() and not any(self.path.glob("data/*/*")):
            return DatasetContents()
        meta = self.path / "meta"
        try:
            contents = msgspec.json.decode(
                (meta / CONTENTS_FILE).read_bytes(), type=DatasetContents
            )
            if contents.episodes:
                info = msgspec.json.decode((meta / "info.json").read_bytes(), type=dict)
                if info.get("total_frames") != contents.frames:
                    raise ValueError("info.json counts other episodes than were collected")
            return contents
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise InputError(
                f"{self.path} is damaged, or another program has rewritten it "
                f"({one_line(error, 200)}). Give another `out`."
            ) from error


class OpenpiFolder(LeRobotFolder):
    """Demonstrations as openpi reads them, in the layout of physical-intelligence/libero."""

    format, layout = "openpi", OPENPI


def _name(task: TaskId) -> str:
    return f"{task[0]}/{task[1]}"


def _files() -> ModuleType:
    # pyarrow is an extra.
    from libero_rig.learning import lerobot_files

    return lerobot_files
