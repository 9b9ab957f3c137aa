"""The file from which a stopped training resumes."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from libero_rig._support.files import replacing
from libero_rig._support.text import one_line
from libero_rig.errors import InputError
from libero_rig.learning.samples import TrainingSet


@dataclass(frozen=True)
class Checkpoint:
    """Holds the state of one training, which the digest of its data and options names."""

    path: Path
    digest: str

    @classmethod
    def beside(cls, out: Path, samples: TrainingSet, options: object) -> Self:
        """Return the checkpoint of the training that is to write the weights `out`."""
        digest = hashlib.sha256(msgspec.json.encode([samples.card, options]))
        for values in samples.columns.values():
            digest.update(values.data)
        return cls(out.with_name(f"{out.name}.unfinished"), digest.hexdigest())

    def save(self, step: int, state: Mapping[str, np.ndarray]) -> None:
        """Replace the file with the state after this many steps."""
        arrays: dict[str, Any] = {**state, "step": step, "digest": self.digest}
        with replacing(self.path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)

    def load(self) -> tuple[int, dict[str, np.ndarray]]:
        """Return what was saved last, or no steps and no state if nothing was."""
        if not self.path.exists():
            return 0, {}
        try:
            with self.path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                if archive["digest"] != self.digest:
                    raise ValueError("it is of other demonstrations or options")
                state = dict(archive)
                del state["digest"]
                return int(state.pop("step")), state
        except Exception as error:  # A damaged archive fails in many ways.
            raise InputError(
                f"Can't resume from {self.path} ({one_line(error, 200)}). "
                "Repeat the command that began it, or remove it to start again."
            ) from error
