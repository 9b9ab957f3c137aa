"""A stored episode's frames, from its actions alone, and their encoding as a video."""

import contextlib
import itertools
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from libero_rig._support.text import one_line
from libero_rig.analysis.sizes import SIGNS, size_label
from libero_rig.episode import Episode
from libero_rig.errors import InputError, RigError
from libero_rig.report import words
from libero_rig.report.failure_words import CAUSES
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Row
from libero_rig.spec import EpisodeKey, EpisodeSpec
from libero_rig.studies.verification.verify import check_episode, stated_settings
from libero_rig.suites import CAMERAS, NOMINAL

FPS = 20
# The last frame stays this long, so that the outcome can be read.
HOLD_S = 1
CAPTION_HEIGHT, MARGIN = 22, 6
ENCODINGS = {
    # H.264 in 4:2:0, which every player takes, needs even sides.
    ".mp4": ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-crf", "20"],
    ".gif": ["-vf", "split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none"],
}


class EpisodeVideo:
    """One episode's two cameras under a caption. Ask for its frames in order.

    It shows what the stored actions do on this machine, and never loads a stored state.
    """

    def __init__(
        self,
        folder: RunFolder,
        episode: EpisodeKey,
        size: int,
        renderer: str,
        title: str = "",
        *,
        is_upright: bool = False,
    ) -> None:
        """Check the episode and begin it. An upright video has one camera over the other."""
        self._stack = np.vstack if is_upright else np.hstack
        self.row = row = _scored_row(folder, episode)
        trace = folder.trace(row)
        stored = row, trace.pack()
        self.finding = check_episode(folder.provenance.ladders, stated_settings(folder), stored)
        if self.finding.verdict == "mismatch":
            reason = self.finding.reason.rstrip(".")
            raise InputError(f"Can't replay {episode}: {reason}. Run `libero-rig verify`.")
        spec = EpisodeSpec.from_json(row.key, trace.setup)
        settings = replace(spec.settings, image_size=size, renderer=renderer)
        self._episode = Episode(replace(spec, settings=settings), narrows=self.finding.narrows)
        self._actions = trace.actions
        self.steps, self._ending = self.finding.event or (row.steps, "failure")
        self._title = one_line(title or title_of(spec), 60)
        self.instruction, self.seconds = self._episode.rig.scene.instruction, 0.0
        self._drawn: tuple[int, np.ndarray] | None = None

    @property
    def is_over(self) -> bool:
        """Whether the last frame that was asked for is the episode's last."""
        return self._episode.steps >= self.steps

    def frame(self, seconds: float) -> np.ndarray:
        """Return the video's frame at this simulated time."""
        while not self.is_over and self.seconds + 1 / self._episode.rig.loop.hz < seconds + 1e-9:
            self._step()
        if self._drawn is None or self._drawn[0] != self._episode.steps:
            cameras = self._stack(self.cameras(self._episode.steps))
            self._drawn = self._episode.steps, np.vstack([self._caption(cameras.shape[1]), cameras])
        return self._drawn[1]

    def cameras(self, step: int) -> list[np.ndarray]:
        """Return each camera's upright frame after this many steps."""
        while self._episode.steps < step:
            self._step()
        return [self._episode.frame(camera)[::-1] for camera in CAMERAS]

    def ending(self) -> tuple[str, str]:
        """Return how the episode ends here, in a word or two, and the colour to write that in."""
        if not self.finding.confirmed:
            return "unreproduced", "gold"
        return self._ending, "lightgreen" if self._ending == "success" else "salmon"

    def _step(self) -> None:
        self._episode.step(self._actions[self._episode.steps])
        self.seconds += 1 / self._episode.rig.loop.hz

    def _caption(self, width: int) -> np.ndarray:
        clock, colour = f"{self.seconds:.1f} s", "white"
        if self.is_over:
            word, colour = self.ending()
            clock = f"{word} at {clock}"
            if word == "failure" and self.row.failure in CAUSES:
                longer = f"{clock}: {CAUSES[self.row.failure][0]}"
                fits = _font().getlength(self._title + longer) + 4 * MARGIN < width
                clock = longer if fits else clock
        return caption(width, self._title, clock, colour)


def title_of(spec: EpisodeSpec) -> str:
    """Return an episode's fault with its signed size, or the name of a rig that has several."""
    if not spec.faults:
        return words.title(NOMINAL)
    if len(spec.faults) > 1:
        return f"The rig “{spec.key.condition.rig_name}”"
    (fault,) = spec.faults
    sizes = {name: float(f"{getattr(fault, name):.3g}") for name in fault.limits}
    side = SIGNS[next(iter(sizes.values())) < 0] if fault.signed else ""
    return f"{words.title(fault.axis)}, {size_label(type(fault), sizes, side)}"


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(14)


def caption(width: int, left: str, right: str = "", colour: str = "white") -> np.ndarray:
    """Return a black strip with a text at each end. The right one is coloured, and on top."""
    strip = Image.new("RGB", (width, CAPTION_HEIGHT))
    pen, font, middle = ImageDraw.Draw(strip), _font(), CAPTION_HEIGHT / 2
    # The font has no minus sign.
    pen.text((MARGIN, middle), left.replace("−", "-"), "white", font, anchor="lm")
    if right:
        begins = width - 2 * MARGIN - pen.textlength(right, font)
        pen.rectangle((begins, 0, width, CAPTION_HEIGHT), "black")
        pen.text((width - MARGIN, middle), right, colour, font, anchor="rm")
    return np.asarray(strip)


def frames_of(videos: Sequence[EpisodeVideo], fps: int = FPS) -> Iterator[list[np.ndarray]]:
    """Yield each video's frame at each moment, until all have ended and have been held."""
    for index in itertools.count():
        yield (frames := [video.frame(index / fps) for video in videos])
        if all(video.is_over for video in videos):
            break
    yield from itertools.repeat(frames, HOLD_S * fps)


def encode(frames: Iterator[np.ndarray], suffix: str, *options: str, fps: int = FPS) -> bytes:
    """Return frames as a file of one of the `ENCODINGS`, with any further options for ffmpeg."""
    first = next(frames)
    height, width, _ = first.shape
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-loglevel", "fatal", "-f", "rawvideo"]
    command += ["-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", str(fps), "-i", "-"]
    with tempfile.TemporaryDirectory(prefix="libero-rig-") as folder:
        # An .mp4 is not written from front to back, so it can't go through a pipe.
        out = Path(folder, f"video{suffix}")
        command += [*ENCODINGS[suffix], *options, f"file:{out}"]
        encoder = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with contextlib.suppress(BrokenPipeError), encoder:
            assert encoder.stdin
            for frame in itertools.chain([first], frames):
                encoder.stdin.write(frame.tobytes())
        if encoder.wait():
            raise RigError(f"Can't encode a video in {out.parents[1]}. Check its free space.")
        return out.read_bytes()


def _scored_row(folder: RunFolder, episode: EpisodeKey) -> Row:
    row = folder.row(episode)
    if row is None:
        raise InputError(f"{folder.path} doesn't hold {episode}. `export` lists what it holds.")
    if not row.scored:
        raise InputError(f"{episode} ended in an error, so no actions are stored. Resume the run.")
    return row
