"""Give each episode random numbers of its own, from `random`, NumPy and torch."""

from __future__ import annotations

import functools
import random
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

# A policy is loaded under this seed, so that random first weights are the same in every worker.
LOADING_SEED = 0


def generators_among(values: Iterable[Any]) -> list[Any]:
    """Return those of the values that are random number generators which can be seeded."""
    kinds: tuple[type, ...] = (random.Random, np.random.RandomState, np.random.Generator)
    kinds += (sys.modules["torch"].Generator,) if "torch" in sys.modules else ()
    return [v for v in values if isinstance(v, kinds) and not isinstance(v, random.SystemRandom)]


def seed_global_generators(seed: int) -> None:
    """Seed `random`, NumPy's global generator, and torch on every device if it is imported."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def acting_seed(seed: int) -> int:
    """Return the global seed for an episode's queries, which must not repeat a constructor's."""
    return seed ^ 1


def seed_held_generators(generators: list[Any], seed: int) -> None:
    """Seed a policy's own generators, each apart from the others and from the global ones."""
    for index, generator in enumerate(generators):
        if isinstance(generator, np.random.Generator):
            bits: Any = generator.bit_generator
            chosen = getattr(getattr(bits, "_seed_seq", None), "entropy", 0)
            # A seed that the user chose still counts. One from the system has 128 bits.
            chosen = chosen if isinstance(chosen, int) and chosen < 2**64 else 0
            bits.state = type(bits)([seed, index, chosen]).state
        else:
            own = int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
            getattr(generator, "manual_seed", generator.seed)(own)


def save_generators(held: list[Any]) -> Callable[[], Any]:
    """Return a function that puts the global generators, and these, back as they are now."""
    generators = [random, np.random, *held]
    torch: Any = sys.modules.get("torch")
    if torch:
        on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
        generators += [torch.default_generator, *on_gpus]
    restorers = [_saved(generator) for generator in generators]
    return lambda: [restore() for restore in restorers]


def _saved(generator: Any) -> Callable[[], Any]:
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        return functools.partial(setattr, bits, "state", bits.state)
    if hasattr(generator, "getstate"):
        return functools.partial(generator.setstate, generator.getstate())
    return functools.partial(generator.set_state, generator.get_state())
