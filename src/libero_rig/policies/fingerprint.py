"""Tell policies apart by their contents and their actions, allowing for sampling and rounding."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

# Another GPU rounds otherwise, so two values agree within this much, plus this share of the
# largest in either answer. bfloat16 keeps 8 bits, and a network's layers add up its errors.
ROUNDING = 0.004
ROUNDING_SHARE = 0.03
# A pose is about a metre from the origin, and is not the small difference of large numbers.
POSE_ROUNDING_SHARE = 0.008
# A gripper command counts by its sign, so it may be this far off.
GRIPPER_ROUNDING = 0.5
# Only a reply's first actions are compared, for so many questions and so many answers to each.
MAX_ROWS, MAX_QUESTIONS, MAX_ANSWERS = 8, 12, 4
SHUFFLES = 20_000
# A policy's spread is known once it has been seen in this many pairs of answers.
MIN_PAIRS = 8
SPREAD_MARGIN = 3


class Contents(NamedTuple):
    """Digests of each file that a policy read, and of each array or value that it holds."""

    files: dict[str, str]
    values: dict[str, list[str]]

    def within(self, scope: str) -> "Contents":
        """Return them under names that only contents of the same scope share."""
        prefix = scope and f"{scope}/"
        return Contents(*({prefix + name: part[name] for name in part} for part in self))  # type: ignore[arg-type]

    def with_rest_of(self, other: "Contents") -> "Contents":
        """Return these, and the other's files and values that these lack."""
        return Contents(other.files | self.files, other.values | self.values)


def changed_contents(old: Contents, new: Contents) -> str | None:
    """Name a file or a value that the policy had and that is another now, in words after "its"."""
    gone, come = (
        {name for name, digest in ours.files.items() if digest not in theirs.files.values()}
        for ours, theirs in ((old, new), (new, old))
    )
    # A file may have moved, and one that only one side reads may be a cache.
    for name in sorted(gone, key=lambda name: (name not in come, name)):
        if name in come or any(_kind_of(name) == _kind_of(other) for other in come):
            return f"policy's file {name} has changed"
    for path in filter(new.values.__contains__, old.values):
        if not _at_some_precision(old.values[path], new.values[path]):
            return f"policy's value {path.lstrip('.:')} has changed"
    return None


def _kind_of(name: str) -> tuple[str, str]:
    return str(PurePath(name).parent), PurePath(name).suffix


def _at_some_precision(old: Sequence[str], new: Sequence[str]) -> bool:
    """The first digest is of the values as they are, and any others of them in 16 bits."""
    fewer, more = sorted((old, new), key=len)
    return fewer[:1] == more[:1] or (len(fewer) == 1 and fewer[0] in more)


class Question(NamedTuple):
    """The first observation of a nominal episode."""

    suite: str
    task: int
    start: int

    @property
    def task_id(self) -> tuple[str, int]:
        """The suite, and the task's number in it."""
        return self.suite, self.task


# The (n, 7) actions that were given for each question.
Answers = Mapping[Question, Sequence[np.ndarray]]


def agree(one: np.ndarray, other: np.ndarray, *, absolute: bool) -> bool:
    """Say whether the two answers differ by no more than rounding, over the rows that both have."""
    return _gap(*_in_roundings([one, other], absolute)) <= 1


def repeats(known: Answers, given: Answers, *, absolute: bool) -> bool:
    """Say whether the first answer to each shared question is a known one, but for rounding."""
    shared = given.keys() & known.keys()
    return bool(shared) and all(
        any(agree(given[question][0], answer, absolute=absolute) for answer in known[question])
        for question in shared
    )


def differ(first: Answers, second: Answers, *, absolute: bool) -> bool:
    """Say whether these answers show two policies. One policy is taken for two very rarely.

    They do if half of the observations got answers much further apart than one policy's ever are,
    or if the sides differ by more than in any of 20,000 shuffles of the answers between them.
    """
    sides = []
    for question in first.keys() & second.keys():
        both = _in_roundings([*first[question], *second[question]], absolute)
        sides.append((both[: len(first[question])], both[len(first[question]) :]))
    within = [_gap(*pair) for side in itertools.chain(*sides) for pair in itertools.pairwise(side)]
    if len(within) >= MIN_PAIRS:
        reach = 1 + SPREAD_MARGIN * max(within)
        apart = sum(all(_gap(*p) > reach for p in itertools.product(*pair)) for pair in sides)
        if 2 * apart >= len(sides):
            return True
    return bool(sides) and _are_shifted([(_distinct(a), _distinct(b)) for a, b in sides])


def depend_on_order(questions: Sequence[Hashable], answers: Sequence[np.ndarray]) -> bool:
    """Say whether answers, in the order given, bear on each other beyond their observations.

    A policy that only samples gives independent answers. One that keeps a queue of actions or an
    average gives neighbours that are more alike than in any shuffle of each observation's answers.
    """
    values = _stacked(answers).reshape(len(answers), -1)
    groups = [np.flatnonzero([q == question for q in questions]) for question in set(questions)]
    within = max(np.ptp(values[group], axis=0).max() for group in groups)
    # A kernel that is swapped in after a warm-up changes the last bits, and for good.
    if within <= min(ROUNDING, 0.1 * np.ptp(values, axis=0).max()):
        return False
    orders, random = np.empty((SHUFFLES, len(values)), int), np.random.default_rng(0)
    for group in groups:
        orders[:, group] = random.permuted(np.tile(group, (SHUFFLES, 1)), axis=1)
    # Alike in value, or in direction: a chunk's actions often point one way at different speeds.
    for points in (values, values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-12)):
        distances = np.linalg.norm(points[:, None] - points, axis=2).round(9)
        shuffled = distances[orders[:, :-1], orders[:, 1:]].sum(axis=1)
        if np.trace(distances, offset=1) < shuffled.min() * (1 - 1e-9):
            return True
    return False


def _stacked(answers: Sequence[np.ndarray]) -> np.ndarray:
    """Stack the first rows of the answers, with every value made finite."""
    rows = min(MAX_ROWS, *map(len, answers))
    values = np.array([answer[:rows] for answer in answers], float)
    return np.nan_to_num(values, nan=1e3).clip(-1e3, 1e3)


def _in_roundings(answers: Sequence[np.ndarray], absolute: bool) -> np.ndarray:
    """Stack the answers, in units of the rounding that each column may have."""
    values = _stacked(answers)
    # A hand that points down is half a turn round, where rounding can flip a rotation vector.
    motion = values[..., :3] if absolute else values[..., :6]
    share = POSE_ROUNDING_SHARE if absolute else ROUNDING_SHARE
    rounding = ROUNDING + share * np.abs(motion).max()
    return np.concatenate([motion / rounding, values[..., 6:].clip(-1, 1) / GRIPPER_ROUNDING], -1)


def _gap(one: np.ndarray, other: np.ndarray) -> float:
    # The median passes over a row in which rounding tipped a threshold.
    return float(np.median(np.abs(one - other), axis=0).max())


def _distinct(answers: np.ndarray) -> np.ndarray:
    """Episodes with one seed give one sample, however many there are."""
    kept: list[np.ndarray] = []
    for answer in answers:
        if not any(np.abs(answer - earlier).max() < 0.2 for earlier in kept):
            kept.append(answer)
    return np.array(kept)


def _are_shifted(sides: Sequence[tuple[np.ndarray, np.ndarray]]) -> bool:
    rows, random = min(one.shape[1] for one, _ in sides), np.random.default_rng(0)
    shifts = []
    for one, other in sides:
        weights = np.repeat([1 / len(one), -1 / len(other)], [len(one), len(other)])
        # The first row keeps the sides as they are.
        shuffled = np.vstack([weights, random.permuted(np.tile(weights, (SHUFFLES, 1)), axis=1)])
        motion = np.concatenate([one, other])[:, :rows, :-1].reshape(len(weights), -1)
        shifts.append((shuffled @ motion).astype(np.float32))
    own = np.mean([np.square(shift).mean(axis=1) for shift in shifts], axis=0)
    # A change that all the observations share counts again.
    size = own + len(sides) * np.square(np.mean(shifts, axis=0)).mean(axis=1)
    return bool(size[0] > size[1:].max() and own[0] - own[1:].mean() > 0.25)
