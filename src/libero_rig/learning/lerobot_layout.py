"""The names, paths and features of LIBERO's two LeRobotDatasets, and our own list of contents."""

from dataclasses import dataclass
from typing import Any

import msgspec

# Both data sets say 10, although each row is one step at 20 Hz. lerobot merges only equal rates.
FPS = 10
FILES_PER_CHUNK = 1000
STATE_SIZE, ACTION_SIZE = 8, 7
COUNTERS = ("frame_index", "episode_index", "index", "task_index")
CONTENTS_FILE = "demonstrations.json"

# For each feature, its "min", "mean" and so on, as nested lists.
Stats = dict[str, dict[str, list[Any]]]


class StoredEpisode(msgspec.Struct):
    """Where one episode of the data set came from, and what its metadata needs."""

    suite: str
    task: int
    try_number: int
    faults: dict[str, dict[str, Any]]
    instruction: str
    length: int
    stats: Stats


class DatasetContents(msgspec.Struct):
    """What a data set holds. lerobot's metadata is made from this and the episodes' files."""

    # How many tries were made, by "suite/task".
    tried: dict[str, int] = {}
    episodes: list[StoredEpisode] = []

    @property
    def instructions(self) -> list[str]:
        """The instructions, in the order of their `task_index`."""
        return list(dict.fromkeys(episode.instruction for episode in self.episodes))

    @property
    def frames(self) -> int:
        """How many rows the episodes have in all."""
        return sum(episode.length for episode in self.episodes)


@dataclass(frozen=True)
class DatasetLayout:
    """One version of the format, with the keys that LIBERO's data set has in it."""

    version: str
    data_path: str
    # The scene camera's, then the wrist camera's.
    images: tuple[str, str]
    state: str
    action: str

    def file(self, episode: int) -> str:
        """Return the path of an episode's file, within the data set."""
        chunk, file = divmod(episode, FILES_PER_CHUNK)
        return self.data_path.format(
            chunk_index=chunk, file_index=file, episode_chunk=chunk, episode_index=episode
        )

    def features(self, image_size: int) -> dict[str, dict[str, Any]]:
        """Return the features for `info.json`. lerobot merges only those that are equal in full."""
        frame = "image", [image_size, image_size, 3], ["height", "width", "channel"]
        features = dict.fromkeys(self.images, frame) | {
            self.state: ("float32", [STATE_SIZE], ["state"]),
            self.action: ("float32", [ACTION_SIZE], ["actions"]),
            "timestamp": ("float32", [1], None),
            **dict.fromkeys(COUNTERS, ("int64", [1], None)),
        }
        rate = {"fps": float(FPS)} if self == LEROBOT else {}
        return {
            key: {"dtype": dtype, "shape": shape, "names": names, **rate}
            for key, (dtype, shape, names) in features.items()
        }


LEROBOT = DatasetLayout(
    "v3.0",
    "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
    ("observation.images.image", "observation.images.image2"),
    "observation.state",
    "action",
)
OPENPI = DatasetLayout(
    "v2.1",
    "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    ("image", "wrist_image"),
    "state",
    "actions",
)
