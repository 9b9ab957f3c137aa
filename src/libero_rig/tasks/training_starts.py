"""Initial states for training, from LIBERO's sampler under seeds that the manifest doesn't use."""

from collections.abc import Iterable
from functools import cache, lru_cache, partial
from pathlib import Path

import msgspec

from libero_rig._support.builders import build_in_subprocesses, requested_items
from libero_rig._support.cache import cached_folder, ensure_folder, read_cached_json
from libero_rig.suites import TaskId
from libero_rig.tasks.sampling import InitialState, StartSampler
from libero_rig.tasks.scene import load_scene
from libero_rig.tasks.sources import ensure_verified_sources
from libero_rig.tasks.stock import StockTask

# Starts are drawn and cached this many at a time.
BLOCK = 50


def prepare_starts(tasks: Iterable[TaskId], seed: int, count: int) -> None:
    """Sample the first `count` initial states of these tasks into the cache."""
    missing = [
        (suite, task, seed, block)
        for suite, task in tasks
        for block in range(-(-count // BLOCK))
        if not _folder(suite, task, seed, block).is_dir()
    ]
    if missing:
        ensure_verified_sources()
        build_in_subprocesses(__name__, missing, "Drawing starts")


def training_start(suite: str, task: int, seed: int, number: int) -> InitialState:
    """Return one of the initial states that `prepare_starts` has put in the cache."""
    return _block(suite, task, seed, number // BLOCK)[number % BLOCK]


def _folder(suite: str, task: int, seed: int, block: int) -> Path:
    # `prepare` can't know which seeds will be wanted, so a read-only cache mustn't stop these.
    return cached_folder("starts-1", f"{suite}-{task}-{seed}-{block}")


@cache
def _block(suite: str, task: int, seed: int, block: int) -> list[InitialState]:
    return read_cached_json(_folder(suite, task, seed, block) / "starts.json", list[InitialState])


def _fill(sampler: StartSampler, task: TaskId, seed: int, block: int, folder: Path) -> None:
    names = (f"{task[0]}/{task[1]}/{seed}/{block}/{index}" for index in range(BLOCK))
    starts = [sampler.draw(name, load_scene(*task).model) for name in names]
    (folder / "starts.json").write_bytes(msgspec.json.encode(starts))


if __name__ == "__main__":
    sampler_of = lru_cache(maxsize=1)(lambda *task: StartSampler(StockTask(*task)))
    for suite, task, seed, block in requested_items():
        fill = partial(_fill, sampler_of(suite, task), (suite, task), seed, block)
        ensure_folder(_folder(suite, task, seed, block), fill)
