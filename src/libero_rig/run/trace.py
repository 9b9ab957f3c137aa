"""What it takes to simulate an episode again: its setup, its actions and a few states."""

import hashlib
import zlib
from typing import NamedTuple

import msgspec
import numpy as np

from libero_rig.run.records import PackedTrace, Row, as_json

# Above the longest episode that can be asked for, so a damaged blob can't fill the memory.
MAX_BYTES = 16 * 2**20


class Trace(NamedTuple):
    # JSON: the faults, the noise seed, the fixtures and the settings.
    setup: str
    # After how many steps each checkpoint was taken. The last is the episode's end.
    checkpoint_steps: list[int]
    actions: np.ndarray
    checkpoints: np.ndarray

    def digest(self, row: Row) -> str:
        """Ties the row's outcome to this trace."""
        facts = [*row.id, row.outcome, row.steps, row.flag, self.setup, self.checkpoint_steps]
        numbers = (array.astype("<f8").tobytes() for array in (self.actions, self.checkpoints))
        return hashlib.sha256(b"".join([as_json(facts), *numbers])).hexdigest()[:32]

    def pack(self) -> PackedTrace:
        steps = as_json(self.checkpoint_steps).decode()
        return PackedTrace(self.setup, steps, _pack(self.actions), _pack(self.checkpoints))

    @classmethod
    def unpack(cls, packed: PackedTrace) -> "Trace":
        """Raises ValueError if it is damaged."""
        try:
            steps = msgspec.json.decode(packed.checkpoint_steps, type=list[int])
            actions = _unpack(packed.actions).reshape(7, -1).T
            checkpoints = _unpack(packed.checkpoints).reshape(-1, len(steps)).T
        except (zlib.error, msgspec.DecodeError, TypeError) as error:
            raise ValueError(str(error)) from error
        return cls(packed.setup, steps, actions.copy(), checkpoints.copy())


def _pack(rows: np.ndarray) -> bytes:
    # Column by column, and the numbers' first bytes before their second: like follows like.
    numbers = np.ascontiguousarray(rows.T, "<f8")
    return zlib.compress(numbers.view(np.uint8).reshape(-1, 8).T.tobytes(), 1)


def _unpack(blob: bytes) -> np.ndarray:
    stream = zlib.decompressobj()
    planes = np.frombuffer(stream.decompress(blob, MAX_BYTES), np.uint8)
    if not stream.eof:
        raise ValueError("its numbers are cut short or too many")
    return np.frombuffer(planes.reshape(8, -1).T.tobytes(), "<f8")
