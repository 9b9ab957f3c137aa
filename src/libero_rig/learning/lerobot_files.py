"""The Parquet and JSON files of a LeRobotDataset."""

import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from libero_rig._support.plain import readable_json
from libero_rig.learning.demos import Demo
from libero_rig.learning.feature_stats import image_stats, pooled_stats, vector_stats
from libero_rig.learning.lerobot_layout import (
    COUNTERS,
    FILES_PER_CHUNK,
    FPS,
    LEROBOT,
    DatasetContents,
    DatasetLayout,
    StoredEpisode,
)
from libero_rig.sim.rotations import axis_angle
from libero_rig.suites import CAMERAS
from libero_rig.tasks.catalog import instruction_of

# How Hugging Face's `datasets` stores an image.
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
# zlib's higher levels cost much time for little space.
PNG_LEVEL = 3
# Tells pandas that the instruction is the table's index, which is how lerobot looks it up.
TASKS_METADATA = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": a, "numpy_type": b, "metadata": None}
        for name, a, b in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


def write_part(path: Path, layout: DatasetLayout, demo: Demo, try_number: int) -> None:
    """Write an episode's frames, states and actions, which don't depend on its place in the set."""
    seen = [step.observation for step in demo.steps]
    columns, stats = {}, {}
    for key, camera in zip(layout.images, CAMERAS, strict=True):
        # LIBERO's data sets have its raw frames turned by 180°: upright, and mirrored.
        frames = np.stack([observation[f"{camera}_image"][::-1, ::-1] for observation in seen])
        columns[key] = pa.array([{"bytes": _png(frame)} for frame in frames], IMAGE)
        stats[key] = image_stats(frames)
    vectors = {layout.state: map(_state, seen), layout.action: (s.intended for s in demo.steps)}
    for key, rows in vectors.items():
        values = np.array(list(rows), np.float32)
        columns[key] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        stats[key] = vector_stats(values)
    task, faults = demo.spec.key.task_id, {f.axis: f.as_dict() for f in demo.spec.faults}
    episode = StoredEpisode(*task, try_number, faults, instruction_of(*task), len(seen), stats)
    pq.write_table(pa.table(columns, metadata={"episode": msgspec.json.encode(episode)}), path)


def number_part(
    part: Path, path: Path, layout: DatasetLayout, before: DatasetContents
) -> StoredEpisode:
    """Write a part to `path` as the episode that follows `before`, and return its entry."""
    table = pq.read_table(part)
    episode = msgspec.json.decode(table.schema.metadata[b"episode"], type=StoredEpisode)
    steps = np.arange(episode.length, dtype=np.int64)
    task_index = [*before.instructions, episode.instruction].index(episode.instruction)
    counters = steps, len(before.episodes), before.frames + steps, task_index
    columns = {"timestamp": (steps / FPS).astype(np.float32)}
    columns |= dict(zip(COUNTERS, np.broadcast_arrays(*counters), strict=True))
    for key, values in columns.items():
        table = table.append_column(key, pa.array(values.copy()))
        episode.stats[key] = vector_stats(values[:, None])
    # Without this, `datasets` gives the PNG's bytes and not the image.
    images = {"info": {"features": {key: {"_type": "Image"} for key in layout.images}}}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(images)}), path)
    return episode


def write_meta(
    meta: Path, root: Path, layout: DatasetLayout, contents: DatasetContents, image_size: int
) -> None:
    """Fill the folder `meta` with the metadata of the episodes, whose files are under `root`."""
    count, instructions = len(contents.episodes), contents.instructions
    info = {
        "codebase_version": layout.version,
        "robot_type": "panda",
        "total_episodes": count,
        "total_frames": contents.frames,
        "total_tasks": len(instructions),
        "chunks_size": FILES_PER_CHUNK,
        "fps": FPS,
        "splits": {"train": f"0:{count}"},
        "data_path": layout.data_path,
        "video_path": None,
        "features": layout.features(image_size),
    }
    tasks = [{"task_index": index, "task": text} for index, text in enumerate(instructions)]
    episodes = [
        {"episode_index": index, "tasks": [episode.instruction], "length": episode.length}
        for index, episode in enumerate(contents.episodes)
    ]
    if layout == LEROBOT:
        table = pa.Table.from_pylist(tasks, metadata={"pandas": json.dumps(TASKS_METADATA)})
        pq.write_table(table, meta / "tasks.parquet")
        _write_episode_table(meta / "episodes/chunk-000/file-000.parquet", episodes, contents)
        (meta / "stats.json").write_bytes(readable_json(_stats(root, layout, contents)))
    else:
        info |= {"total_videos": 0, "total_chunks": -(-count // FILES_PER_CHUNK)}
        stats = ({"episode_index": i, "stats": e.stats} for i, e in enumerate(contents.episodes))
        for name, rows in {"tasks": tasks, "episodes": episodes, "episodes_stats": stats}.items():
            (meta / f"{name}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(rows))
    (meta / "info.json").write_bytes(readable_json(info))


def _write_episode_table(
    path: Path, rows: Iterable[dict[str, Any]], contents: DatasetContents
) -> None:
    table, first = [], 0
    for row, episode in zip(rows, contents.episodes, strict=True):
        chunk, file = divmod(row["episode_index"], FILES_PER_CHUNK)
        place = {"data/chunk_index": chunk, "data/file_index": file}
        place |= {"dataset_from_index": first, "dataset_to_index": first + episode.length}
        stats = {f"stats/{k}/{n}": v for k, of in episode.stats.items() for n, v in of.items()}
        own = {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        table.append(row | place | stats | own)
        first += episode.length
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(table), path)


def _stats(root: Path, layout: DatasetLayout, contents: DatasetContents) -> dict[str, Any]:
    episodes = contents.episodes
    stats = {key: pooled_stats([e.stats[key] for e in episodes]) for key in episodes[0].stats}
    # π0.5 scales by quantiles, and the episodes' own don't give those of the whole.
    keys, files = [layout.state, layout.action], map(layout.file, range(len(episodes)))
    table = pq.read_table([str(root / file) for file in files], columns=keys)
    for key in keys:
        values = table[key].combine_chunks().flatten().to_numpy()
        stats[key] = vector_stats(values.reshape(len(table), -1))
    return stats


def _state(seen: Mapping[str, Any]) -> np.ndarray:
    turn = axis_angle(seen["robot0_eef_quat"])
    return np.hstack([seen["robot0_eef_pos"], turn, seen["robot0_gripper_qpos"]])


def _png(frame: np.ndarray) -> bytes:
    Image.fromarray(frame).save(file := io.BytesIO(), "PNG", compress_level=PNG_LEVEL)
    return file.getvalue()
