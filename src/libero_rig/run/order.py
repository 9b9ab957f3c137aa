"""The order in which episodes run, and which shard takes each."""

import itertools
import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from libero_rig.errors import InputError
from libero_rig.manifest import Key
from libero_rig.suites import BUDGET_S, DIRECTIONS, SUITES

MAX_SHARDS = 10_000


class Shard(NamedTuple):
    number: int = 0
    of: int = 1

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not int(match[1]) < int(match[2]) <= MAX_SHARDS:
            raise InputError(
                f"There is no shard {text!r}. Give I/N, with I from 0 to N − 1 "
                f"and N up to {MAX_SHARDS:,}, as in 0/4."
            )
        return cls(int(match[1]), int(match[2]))

    def share(self, keys: Sequence[Key]) -> list[Key]:
        """This shard's part of `keys`. Asking for more starts moves no episode to another shard."""
        if self.of == 1:
            return list(keys)
        alike = sorted(keys, key=lambda k: (k.start, -BUDGET_S[k.suite], k.task, k.axis, k.level))
        loads_s, own = [0.0] * self.of, []
        for first in range(0, len(alike), self.of):
            # Each shard gets one of these neighbours. The deal starts at a scattered place,
            # or one shard could get the same level every time.
            hand = sorted(alike[first : first + self.of], key=lambda key: -BUDGET_S[key.suite])
            turn = zlib.crc32(str(first).encode()) % self.of
            takers = [*range(turn, self.of), *range(turn)]
            if hand[0].suite != hand[-1].suite or len(hand) < self.of:
                takers.sort(key=loads_s.__getitem__)
            for key, taker in zip(hand, takers, strict=False):
                loads_s[taker] += BUDGET_S[key.suite]
                if taker == self.number:
                    own.append(key)
        return own


def in_work_order(keys: Sequence[Key], visit_episodes: int = 1) -> list[Key]:
    """Every condition of one task and start, then the next task, and so round again.

    Tasks begin at different starts among the first eight, so that even the first round mixes the
    faults' directions. A task is left only after about `visit_episodes`, where it has that many.
    """
    starts = 1 + max((key.start for key in keys), default=0)
    conditions = len({(key.axis, key.level) for key in keys}) or 1
    starts_per_visit = -(-visit_episodes // conditions)
    turns = {}
    for task, start in itertools.product({key.task for key in keys}, range(starts)):
        first = start - start % len(DIRECTIONS)
        turns[task, start] = first + (start - first - task) % min(len(DIRECTIONS), starts - first)

    def place(key: Key) -> tuple[int, ...]:
        turn = turns[key.task, key.start]
        return turn // starts_per_visit, key.task, SUITES.index(key.suite), turn

    return sorted(keys, key=place)
