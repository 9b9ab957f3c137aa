"""What the audits find, as plain values, and the findings that ship with the package."""

import gzip
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from libero_rig.faults import CameraFov, CameraOrientation, CameraPosition, Ladders, WristCamera
from libero_rig.faults.ladders import LadderTable
from libero_rig.suites import CAMERAS, DIRECTIONS, NOMINAL, SCENE_CAMERA, WRIST_CAMERA

DATA = Path(__file__).parents[2] / "data"
SOLVABILITY_FILE, VISIBILITY_FILE = DATA / "solvability.json.gz", DATA / "visibility.json.gz"

CAMERA_OF_AXIS = {
    CameraOrientation.axis: SCENE_CAMERA,
    CameraPosition.axis: SCENE_CAMERA,
    CameraFov.axis: SCENE_CAMERA,
    WristCamera.axis: WRIST_CAMERA,
}
# Of 40,000, by the paper's own ladders and rule.
PAPER_BLIND = 2017

IMAGE_SIZE = 256
# A camera sees a target that covers this many pixels, and this share of what it did at nominal.
MIN_PIXELS, MIN_SHARE = 32, 0.2

Verdict = Literal["witness", "run", "unproven"]


class Trial(NamedTuple):
    suite: str
    task: int
    axis: str
    level: int
    direction: int
    # One with this direction's fault that the witness solved.
    start: int | None


@dataclass(frozen=True)
class Solvability:
    ladders: LadderTable
    trials: list[Trial]

    def verdicts(self, successes: Iterable[Sequence[Any]] = ()) -> dict[Trial, Verdict]:
        """`successes` are the keys of episodes that any policy solved under the same ladders."""
        fault = cache(Ladders(self.ladders).fault)
        doubted = {trial[:4] for trial in self.trials if trial.start is None}
        solved = {
            (suite, task, fault(axis, level, start % len(DIRECTIONS)), level)
            for suite, task, axis, level, start in successes
            if (suite, task, axis, level) in doubted
        }

        def verdict(trial: Trial) -> Verdict:
            if trial.start is not None:
                return "witness"
            unit = (trial.suite, trial.task, fault(*trial[2:5]), trial.level)
            return "run" if unit in solved else "unproven"

        return {trial: verdict(trial) for trial in self.trials}


class Sighting(NamedTuple):
    """An episode's first frames: how many pixels each target covers in each camera."""

    suite: str
    task: int
    axis: str
    level: int
    start: int
    targets: tuple[str, ...]
    # By camera, in the order of `CAMERAS`, and then by target.
    pixels: tuple[tuple[int, ...], ...]


class Loss(NamedTuple):
    """An episode whose faulted camera no longer sees these targets."""

    suite: str
    task: int
    axis: str
    level: int
    start: int
    targets: tuple[str, ...]
    # Whether the other camera doesn't see one of them either.
    blind: bool


@dataclass(frozen=True)
class Visibility:
    ladders: LadderTable
    # With the nominal episode of each start.
    sightings: list[Sighting]

    @cached_property
    def episodes(self) -> dict[str, int]:
        return dict(Counter(seen.axis for seen in self.sightings if seen.axis != NOMINAL))

    @cached_property
    def losses(self) -> list[Loss]:
        found = (_loss(seen, self.nominal(seen)) for seen in self.sightings if seen.axis != NOMINAL)
        return [loss for loss in found if loss]

    def blind(self) -> list[Loss]:
        return [loss for loss in self.losses if loss.blind]

    def as_table(self) -> tuple[list[str], list[list[Any]]]:
        """Columns, and a row for each target of each faulted episode."""
        columns = [*Sighting._fields[:5], "target"]
        columns += [f"{camera}_{count}" for camera in CAMERAS for count in ("pixels", "nominal")]
        losses = {loss[:5]: loss for loss in self.losses}
        rows = []
        for seen in self.sightings:
            loss, cameras = (
                losses.get(seen[:5]),
                zip(seen.pixels, self.nominal(seen).pixels, strict=True),
            )
            counts = zip(*itertools.chain(*cameras), strict=True)
            for target, pixels in zip(seen.targets, counts, strict=True) if seen.level else ():
                flags = (target in loss.targets, loss.blind) if loss else (False, False)
                rows.append([*seen[:5], target, *pixels, *map(int, flags)])
        return [*columns, "target_lost", "episode_blind"], rows

    def nominal(self, seen: Sighting) -> Sighting:
        return self._nominal[seen.suite, seen.task, seen.start]

    @cached_property
    def _nominal(self) -> dict[tuple[str, int, int], Sighting]:
        return {(s.suite, s.task, s.start): s for s in self.sightings if s.axis == NOMINAL}


def is_seen(pixels: int, nominal_pixels: int) -> bool:
    return pixels >= MIN_PIXELS and pixels >= MIN_SHARE * nominal_pixels


def _loss(seen: Sighting, nominal: Sighting) -> Loss | None:
    faulted = CAMERAS.index(CAMERA_OF_AXIS[seen.axis])
    lost = [
        index
        for index, before in enumerate(nominal.pixels[faulted])
        if before >= MIN_PIXELS and not is_seen(seen.pixels[faulted][index], before)
    ]
    if not lost:
        return None
    blind = any(seen.pixels[1 - faulted][index] < MIN_PIXELS for index in lost)
    return Loss(*seen[:5], tuple(seen.targets[index] for index in lost), blind)


@cache
def shipped_solvability() -> Solvability:
    return msgspec.json.decode(gzip.decompress(SOLVABILITY_FILE.read_bytes()), type=Solvability)


@cache
def shipped_visibility() -> Visibility:
    return msgspec.json.decode(gzip.decompress(VISIBILITY_FILE.read_bytes()), type=Visibility)


def packed(audit: Solvability | Visibility) -> bytes:
    """As it ships. Equal findings give equal bytes."""
    return gzip.compress(msgspec.json.encode(audit), mtime=0)
