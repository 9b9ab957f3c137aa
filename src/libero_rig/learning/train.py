"""Fit the baseline's network to demonstrations, with torch."""

import math
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor
from torch.nn import functional

from libero_rig._support.progress import progress, status
from libero_rig.errors import InputError, RigError, require_index
from libero_rig.learning.checkpoint import Checkpoint
from libero_rig.learning.samples import TrainingSet
from libero_rig.policies.baseline import USUAL_STEPS, network
from libero_rig.policies.baseline.weights import DELTA_SIZE, Weights

BATCH = 256
LEARNING_RATE = 1.5e-3
WARM_UP_SHARE = 0.03
WEIGHT_DECAY = 0.3
GRIP_WEIGHT, HINT_WEIGHT = 0.15, 0.6
# Of the actions after those that are usually run.
LATER_WEIGHT = 0.3
# Against learning the demonstrations by heart: frames slide, and the arm's features are blurred.
MAX_SLIDE_PX = 1
ARM_NOISE = 0.05
# The joints' velocities give away where the witness is going, so this share of a batch hides them.
STILL_SHARE = 0.5
SAVE_EVERY_S = 30.0
# What AdamW keeps for each parameter.
MOMENTS = ("exp_avg", "exp_avg_sq", "step")


@dataclass(frozen=True)
class Schedule:
    """How many steps to train for, and from which seed."""

    steps: int
    seed: int = 0

    def __post_init__(self) -> None:
        require_index("count of steps", self.steps, range(1, 10**8 + 1))
        require_index("seed", self.seed, range(2**32))

    def rate_share(self, step: int) -> float:
        """Return the share of the full learning rate at this step: a warm-up, then a cosine."""
        rising = (step + 1) / (WARM_UP_SHARE * self.steps)
        return min(rising, (1 + math.cos(math.pi * step / self.steps)) / 2)


def choose_device(name: str | None) -> torch.device:
    """Return the device of this name, or else a CUDA GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"Can't train on {name!r} ({cause}). Try `device=cpu`.") from error
    return device


def train(samples: TrainingSet, schedule: Schedule, device: torch.device, out: Path) -> None:
    """Fit a network to the samples and write its weights. A call that was stopped is resumed."""
    with status("Setting up the network"):
        checkpoint = Checkpoint.beside(out, samples, schedule)
        done, state = checkpoint.load()
        trainer = _Trainer(samples, schedule, device)
        if done:
            trainer.restore(state)
    saved_s = time.monotonic()
    with progress(f"Training on {device}", schedule.steps, done) as advance:
        for step in range(done, schedule.steps):
            if time.monotonic() - saved_s >= SAVE_EVERY_S:
                checkpoint.save(step, trainer.state())
                saved_s = time.monotonic()
            loss = trainer.learn(step)
            advance()
    if not loss.isfinite():
        raise RigError("Training diverged. Check the demonstrations for values that aren't finite.")
    card = samples.card
    notes = card.training | asdict(schedule) | {"device": device.type, "loss": loss.item()}
    Weights(msgspec.structs.replace(card, training=notes), _arrays(trainer.parameters)).save(out)
    checkpoint.path.unlink(missing_ok=True)


class _Trainer:
    def __init__(self, samples: TrainingSet, schedule: Schedule, device: torch.device) -> None:
        self._architecture, self._schedule = samples.card.architecture, schedule
        self._columns = {k: torch.from_numpy(v).to(device) for k, v in samples.columns.items()}
        self._device, self._rows = device, torch.repeat_interleave(self._columns.pop("repeats"))
        torch.manual_seed(schedule.seed)
        shapes = self._architecture.shapes()
        self.parameters = {name: _initial(name, shape, device) for name, shape in shapes.items()}
        self._optimiser = torch.optim.AdamW(
            self.parameters.values(), betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
        )

    def learn(self, step: int) -> Tensor:
        """Take one step and return its loss. Its batch depends on the seed and `step` alone."""
        torch.manual_seed(np.random.SeedSequence([self._schedule.seed, step]).generate_state(1)[0])
        self._optimiser.param_groups[0]["lr"] = LEARNING_RATE * self._schedule.rate_share(step)
        with torch.autocast(self._device.type, torch.bfloat16, _has_bfloat16(self._device)):
            loss = self._loss(self._batch())
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        return loss.detach()

    def state(self) -> dict[str, np.ndarray]:
        """Return the parameters, and all that the optimiser keeps for each."""
        moments = {
            f"{name}/{moment}": values
            for name, parameter in self.parameters.items()
            for moment, values in self._optimiser.state[parameter].items()
        }
        return _arrays(self.parameters | moments)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Go back to what `state` returned."""
        tensors = {key: torch.from_numpy(values).to(self._device) for key, values in state.items()}
        for name, parameter in self.parameters.items():
            parameter.data.copy_(tensors[name])
            self._optimiser.state[parameter] = {m: tensors[f"{name}/{m}"] for m in MOMENTS}

    def _batch(self) -> dict[str, Tensor]:
        rows = self._rows[torch.randint(len(self._rows), (BATCH,), device=self._device)]
        batch = {key: column.index_select(0, rows) for key, column in self._columns.items()}
        batch["arm"][: int(STILL_SHARE * BATCH), network.JOINT_VELOCITIES] = 0
        batch["arm"] += ARM_NOISE * torch.randn_like(batch["arm"])
        return batch | {camera: _slid(batch[camera]) for camera in self._architecture.cameras}

    def _loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        motions, grips, hints = self._architecture.forward(self.parameters, TORCH, batch)
        # Absolute errors: where the witness went two ways, the fit takes one and not their mean.
        errors = (motions.float() - batch["motions"]).abs().sum(-1) / DELTA_SIZE
        # Under an absolute error, the gripper would learn only to go on as it is, and never close.
        surprises = functional.cross_entropy(
            grips.transpose(1, 2), batch["grips"], reduction="none"
        )
        by_step = (errors + GRIP_WEIGHT * surprises).mean(0)
        loss: Tensor = by_step[:USUAL_STEPS].mean() + LATER_WEIGHT * by_step[USUAL_STEPS:].mean()
        return loss + HINT_WEIGHT * functional.l1_loss(hints.float(), batch["hints"])


def _arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: values.detach().cpu().numpy() for name, values in tensors.items()}


def _initial(name: str, shape: tuple[int, ...], device: torch.device) -> Tensor:
    if name.endswith((".bias", ".gain", ".out", "head")):
        spread = 0.0
    elif name == "instruction":
        spread = 0.5
    else:
        spread = math.prod(shape[:-1]) ** -0.5
    return (torch.randn(shape) * spread).to(device).requires_grad_()


def _slid(frames: Tensor) -> Tensor:
    """One slide for a whole batch, which costs a fraction of one for each frame."""
    down, right = torch.randint(-MAX_SLIDE_PX, MAX_SLIDE_PX + 1, (2,)).tolist()
    is_halved = torch.is_autocast_enabled(frames.device.type)
    return frames.roll((down, right), (1, 2)).to(torch.bfloat16 if is_halved else torch.float32)


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and get_host_cpu_features().get("avx512bf16", False)


def _convolve(images: Tensor, kernels: Tensor, stride: int) -> Tensor:
    convolved = functional.conv2d(
        images.permute(0, 3, 1, 2),
        kernels.permute(3, 2, 0, 1),
        stride=stride,
        padding=network.padding(len(kernels)),
    )
    return convolved.permute(0, 2, 3, 1)


# With plain indexing, threads would add up a table's gradients in any order.
TORCH = network.Operations(_convolve, functional.relu, functional.embedding)
