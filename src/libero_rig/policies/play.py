"""The loop between a policy and an episode."""

import hashlib
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from libero_rig._support.computing import computing
from libero_rig.episode import ACTION_SIZE, Episode
from libero_rig.errors import InputError
from libero_rig.policies.base import Actor, Policy, PolicySpec, TaskInfo
from libero_rig.policies.fingerprint import agree
from libero_rig.replies import ReplyQueue

NO_ACTIONS = np.empty((0, ACTION_SIZE))


class Effort(NamedTuple):
    """What an episode took of its policy."""

    queries: int
    # In the policy's own calls, with any frames that it read.
    policy_s: float
    # Whether it answered otherwise than in the earlier try whose actions were taken again.
    resampled: bool = False


def episode_seed(seed: int, suite: str, task: int, start: int) -> int:
    """Return an episode's seed, which fits any library's and tells nothing of the fault."""
    digest = hashlib.sha256(f"policy/{seed}/{suite}/{task}/{start}".encode()).digest()
    return int.from_bytes(digest[:4]) >> 1


def begin(policy: Policy, episode: Episode, seed: int = 0) -> "closing[Actor]":
    """Start the policy on an episode of a run with this seed, for the length of a `with` block."""
    key, told = episode.spec.key, episode if policy.spec.privileged else None
    seed = episode_seed(seed, key.suite, key.task, key.start)
    return closing(policy.begin(TaskInfo(key.suite, episode.rig.scene.instruction, seed, told)))


def play(
    policy: Policy,
    episode: Episode,
    seed: int = 0,
    earlier: np.ndarray = NO_ACTIONS,
    before_query: Callable[[], object] = bool,
    after_step: Callable[[], object] = bool,
) -> Effort:
    """Run the episode to its end. The outcome and the actions are then the episode's.

    A retry is no second chance: the `earlier` actions are taken again, whatever the policy answers.
    It is still asked at each turn, so that it remembers what it did then.
    """
    spec, queries, policy_s, resampled = policy.spec, 0, 0.0, False
    replies = ReplyQueue(episode)
    with begin(policy, episode, seed) as actor:
        if replies.overlaps and actor.watches_every_step:
            raise InputError(
                f"{spec.name} must see each chunk run before it answers, so its queries can't "
                "overlap with the arm's motion. Use the fault inference_latency."
            )
        while not episode.done:
            before_query()
            began = time.perf_counter()
            chunk = query(actor, episode.observe(), spec)
            queries, policy_s = queries + 1, policy_s + time.perf_counter() - began
            chunk, unwatched = replies.actions_for(chunk)
            for row, taken in enumerate(earlier[episode.steps : episode.steps + len(chunk)]):
                resampled |= not agree(chunk[row, None], taken[None], absolute=spec.absolute)
                chunk[row] = taken
            run_chunk(actor, episode, chunk, after_step, unwatched)
    return Effort(queries, policy_s, resampled)


def run_chunk(
    actor: Actor,
    episode: Episode,
    chunk: np.ndarray,
    after_step: Callable[[], object] = bool,
    unwatched: int = 0,
) -> None:
    """Take these actions, or those of them that come before the episode's end.

    The policy is still computing through the first `unwatched` of them, and sees none of those.
    """
    with computing():
        for index, action in enumerate(chunk):
            episode.step(action)
            after_step()
            if episode.done:
                break
            if actor.watches_every_step and index >= unwatched:
                actor.watch(episode.observe())


def query(actor: Actor, observation: Mapping[str, Any], spec: PolicySpec) -> np.ndarray:
    """Ask for actions, and return the (n, 7) that are to be run."""
    reply = actor.act(observation)
    expected = "Return an (n, 7) array of actions, or one action of 7 numbers."
    try:
        chunk = np.array(reply, dtype=float, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(f"The policy returned a {type(reply).__name__}. {expected}") from error
    if chunk.ndim != 2 or chunk.shape[1] != ACTION_SIZE or not len(chunk):
        shown = "None" if reply is None else f"actions of shape {np.shape(reply)}"
        raise InputError(f"The policy returned {shown}. {expected}")
    return paced(chunk, spec.steps_per_action)


def paced(chunk: np.ndarray, steps_per_action: float) -> np.ndarray:
    """Return the chunk's first actions for fewer steps, or for more, each held for longer."""
    count = max(1, int(len(chunk) * steps_per_action + 0.5))
    return chunk[:count] if count <= len(chunk) else chunk[np.arange(count) * len(chunk) // count]
