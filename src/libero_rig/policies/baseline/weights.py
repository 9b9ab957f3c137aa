"""The file that holds a trained network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from libero_rig._support.files import replacing
from libero_rig._support.text import one_line
from libero_rig.errors import InputError
from libero_rig.policies.baseline import network
from libero_rig.suites import CAMERAS, KNOWN_SUITES

FORMAT = 2
LAYOUTS = {
    1: network.NetworkLayout(width=384, blocks=3, guided=(), chunk_steps=5, grip_size=1),
    2: network.NetworkLayout(width=512, blocks=4, guided=(1, 2), chunk_steps=20, grip_size=3),
}
# The numbers that a network predicts for the hand's motion in one action.
DELTA_SIZE, POSE_SIZE = 6, 9
# Many times what the network takes.
MAX_BYTES = 64 * 2**20


class ModelCard(msgspec.Struct, frozen=True):
    """Records what a network was trained on, and so what it can be run on."""

    suites: tuple[str, ...]
    instructions: tuple[str, ...]
    cameras: tuple[str, ...]
    # The side at which frames were drawn, before they were shrunk.
    image_size: int
    # For the reader alone.
    training: dict[str, Any] = {}
    format: int = FORMAT
    reads_state: bool = True
    # Only a network that predicts absolute poses has one.
    origin_m: tuple[float, float, float] | None = None

    @property
    def architecture(self) -> network.Architecture:
        """The layers that its parameters fill."""
        inputs = self.cameras, self.reads_state, len(self.instructions)
        motion_size = POSE_SIZE if self.origin_m else DELTA_SIZE
        return network.Architecture(LAYOUTS[self.format], *inputs, motion_size)


class Weights(NamedTuple):
    """A trained network's parameters, with the card that describes them."""

    card: ModelCard
    parameters: Mapping[str, np.ndarray]

    def save(self, path: Path) -> None:
        """Write the weights at half precision as an .npz with no pickle, replacing the file."""
        arrays: dict[str, Any] = {k: v.astype(np.float16) for k, v in self.parameters.items()}
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, card=np.frombuffer(msgspec.json.encode(self.card), np.uint8), **arrays)


def load_weights(path: Path) -> Weights:
    """Read a file that `Weights.save` wrote, or raise an `InputError` that says what is wrong."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if archive.zip and sum(part.file_size for part in archive.zip.filelist) > MAX_BYTES:
                raise ValueError(f"it holds over {MAX_BYTES // 2**20} MB")
            card = msgspec.json.decode(archive["card"].tobytes(), type=ModelCard)
            _check(card)
            expected = card.architecture.shapes()
            parameters = {name: archive[name].astype(np.float32) for name in expected}
        if {name: values.shape for name, values in parameters.items()} != expected:
            raise ValueError("its layers are of other sizes")
    except Exception as error:  # A damaged archive fails in many ways.
        raise InputError(
            f"Can't read weights from {path} ({one_line(error, 200)}). "
            "Give a file that `libero-rig train` wrote."
        ) from error
    return Weights(card, parameters)


def _check(card: ModelCard) -> None:
    if card.format not in LAYOUTS:
        raise ValueError(f"it is of format {card.format}, from another release")
    is_known = set(card.suites) <= set(KNOWN_SUITES) and set(card.cameras) <= set(CAMERAS)
    if not is_known or card.image_size % network.FRAME_PX:
        raise ValueError("its suites, cameras or image size are unknown")
