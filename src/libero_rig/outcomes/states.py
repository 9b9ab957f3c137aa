"""What can become of an episode, and how arrays of that are laid out."""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from libero_rig.errors import InputError
from libero_rig.faults.plugins import FAULTS, FaultClasses
from libero_rig.outcomes.spelling import whole_number
from libero_rig.run.records import Row
from libero_rig.suites import KNOWN_SUITES, NOMINAL, SUITES, in_order, is_among

# Among 1, 0 and NaN, it marks an episode whose outcome an error took away or may have changed.
UNDECIDED = -1.0


class State(IntEnum):
    """What became of an episode. A later state replaces an earlier one."""

    UNPLANNED = 0
    MISSING = 1
    ERROR = 2
    FAILURE = 3
    SUCCESS = 4
    # These have a score, but a retry after an error may have changed it.
    RESAMPLED_FAILURE = 5
    RESAMPLED_SUCCESS = 6


# By `State`.
WORDS = tuple(state.name.lower().replace("_", " ") for state in State)
_SUCCESS = np.array([np.nan, np.nan, UNDECIDED, 0, 1, UNDECIDED, UNDECIDED])
_STATE_OF_WORD = {
    **{WORDS[state]: state for state in State if state},
    **dict.fromkeys(("1", "true", "yes"), State.SUCCESS),
    **dict.fromkeys(("0", "false", "no"), State.FAILURE),
    **dict.fromkeys(("", "none", "null", "nan", "na", "<na>"), State.ERROR),
}


def state_of(success: Any) -> State:
    """Read a table's cell of success: true or false, None for an error, or one of `WORDS`."""
    word = str(whole_number(success)).strip().lower()
    if word not in _STATE_OF_WORD:
        raise InputError(f"A success can't be {success!r:.80}. Give 0 or 1, or true or false.")
    return _STATE_OF_WORD[word]


@cache
def outcome_word(success: Any, is_resampled: bool) -> str:
    """Return the word for a cell of success, which says so if a retry may have changed it."""
    word = WORDS[state_of(success)]
    return f"resampled {word}" if is_resampled and word in ("success", "failure") else word


def row_states(rows: Sequence[Row]) -> np.ndarray:
    """Return the state of each row."""
    return np.array([_STATE_OF_WORD[outcome_word(r.outcome, r.resampled)] for r in rows], np.uint8)


def as_success(states: np.ndarray) -> np.ndarray:
    """Return states as 1, 0, `UNDECIDED`, or NaN for an episode that didn't run."""
    return _SUCCESS.take(states)


def is_undecided(states: np.ndarray) -> np.ndarray:
    """Return whether an error took each episode's outcome away, or may have changed it."""
    return (states == State.ERROR) | (states > State.SUCCESS)


def is_failure(states: np.ndarray) -> np.ndarray:
    """Return whether each episode was scored as a failure."""
    return (states == State.FAILURE) | (states == State.RESAMPLED_FAILURE)


def exists_on(
    axes: Sequence[str], faults: FaultClasses = FAULTS, suites: Sequence[str] = SUITES
) -> np.ndarray:
    """Return whether each axis exists on each suite, by `[axis, suite]`."""
    table = [[a == NOMINAL or is_among(s, faults[a].suites) for s in suites] for a in axes]
    return np.array(table, bool).reshape(len(axes), len(suites))


def suites_holding(names: Collection[str]) -> tuple[str, ...]:
    """Return the suites along an array that holds these: the benchmark's, and then the others."""
    return tuple(in_order([*SUITES, *names]))


def grid_shape(suites: Sequence[str]) -> tuple[int, int, int]:
    """Return the size of an array by `[suite, task, start]`, with room for the largest suite."""
    known = [KNOWN_SUITES[name] for name in suites]
    return len(known), max(len(s.tasks) for s in known), max(len(s.starts) for s in known)


def side_by_side(by_suite: Mapping[str, np.ndarray], suites: Sequence[str]) -> np.ndarray:
    """Join arrays by `[..., task, start]` into one by `[..., suite, task, start]`, padded by 0."""
    first = next(iter(by_suite.values()))
    joined = np.zeros((*first.shape[:-2], *grid_shape(suites)), first.dtype)
    for suite, part in by_suite.items():
        joined[..., suites.index(suite), : part.shape[-2], : part.shape[-1]] = part
    return joined
