"""Try a policy before a run: what it is shown, what it answers, and how fast."""

import statistics
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from libero_rig.episode import Episode
from libero_rig.faults.base import steps_per_second
from libero_rig.manifest import Manifest
from libero_rig.policies.base import Policy, PolicySpec
from libero_rig.policies.examination import Examiner, Visit
from libero_rig.policies.play import begin, query, run_chunk
from libero_rig.spec import EpisodeKey, Settings
from libero_rig.suites import KNOWN_SUITES, NOMINAL

# The first query often compiles or warms the model, so it is timed only if there is no other.
MIN_QUERIES, MAX_QUERIES = 2, 12
ENOUGH_S = 1.0
MARGIN, CAPTION_HEIGHT = 8, 30


@dataclass
class Probe:
    """The opening of one nominal episode."""

    where: str
    suite: str
    shown: dict[str, Any] = field(default_factory=dict)
    chunks: list[np.ndarray] = field(default_factory=list)
    queries_s: list[float] = field(default_factory=list)
    # From each reply to the next query: physics, and a served model's frames.
    between_s: list[float] = field(default_factory=list)
    begin_s: float = 0.0

    @property
    def chunk_steps(self) -> float:
        """The mean length of a reply."""
        return statistics.mean(map(len, self.chunks))

    @property
    def query_s(self) -> float:
        """The usual time of a query."""
        return statistics.median(self.queries_s[1:] or self.queries_s)

    @property
    def step_s(self) -> float:
        """The usual time of a step between two queries."""
        return statistics.median(self.between_s[1:] or self.between_s) / self.chunk_steps


class RunTime(NamedTuple):
    """Seconds for a run in which every episode lasts to its time limit."""

    total_s: float
    # If the server answers a whole batch as fast as one query.
    batched_s: float


def probe_all(
    policy: Policy, suites: Sequence[str], settings: Settings, seed: int
) -> Iterator[Probe]:
    """Yield one probe of each server that these suites use, or of the policy itself."""
    uses = {one.spec.address: (one, s) for s in reversed(suites) for one in policy.each_server(s)}
    for alone, suite in reversed(uses.values()):
        # A hosted model's address means nothing to the user.
        where = alone.spec.address if alone.spec.notes.get("servers") else alone.spec.name
        yield _probe(alone, Probe(where, suite), settings, seed)


def estimate(
    probes: Sequence[Probe], policy: PolicySpec, steps: int, episodes: int, workers: int
) -> RunTime:
    """Return how long this many steps and episodes would take, at the speeds of the probes."""
    simulating_s = steps * statistics.mean(probe.step_s for probe in probes)
    asking_s = steps * statistics.mean(probe.query_s / probe.chunk_steps for probe in probes)
    if not policy.is_served:
        total_s = (simulating_s + asking_s + episodes * probes[0].begin_s) / min(workers, episodes)
        return RunTime(total_s, total_s)
    # The cores, the servers and the episodes in flight each set a floor.
    in_flight = min(policy.in_flight, episodes)
    floor_s = max(simulating_s / min(workers, in_flight), (simulating_s + asking_s) / in_flight)
    serving_s = asking_s / len(probes)
    return RunTime(max(floor_s, serving_s), max(floor_s, serving_s / policy.batch_size))


def most_steps(manifest: Manifest, keys: Sequence[EpisodeKey], settings: Settings) -> int:
    """Return how many steps these episodes take if each runs to its time limit."""
    conditions = Counter((key.suite, key.axis, key.level) for key in keys)
    total = 0
    for (suite, axis, level), count in conditions.items():
        hz = steps_per_second(manifest.spec(EpisodeKey(suite, 0, axis, level, 0)).faults)
        total += count * round(settings.time_limit_s(suite) * hz)
    return total


def flattened(shown: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value of a nested request, under the keys that lead to it."""
    for key, value in shown.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}/")
        else:
            yield prefix + key, value


def picture_of(shown: Mapping[str, Any]) -> Image.Image | None:
    """Return a request's images, if any, side by side and pixel for pixel, each above its key."""
    frames = {key: value for key, value in flattened(shown) if np.ndim(value) == 3}
    if not frames:
        return None
    side = max(len(frame) for frame in frames.values())
    pitch = max(256, *(frame.shape[1] for frame in frames.values())) + MARGIN
    size = (MARGIN + pitch * len(frames), 2 * MARGIN + side + CAPTION_HEIGHT)
    picture = Image.new("RGB", size, "white")
    for index, (key, frame) in enumerate(frames.items()):
        left = MARGIN + index * pitch
        picture.paste(Image.fromarray(frame), (left, MARGIN))
        caption = f"{key}\n{frame.shape[1]} x {frame.shape[0]}"
        ImageDraw.Draw(picture).text((left, MARGIN + side + 4), caption, fill="black")
    return picture


def _probe(policy: Policy, probe: Probe, settings: Settings, seed: int) -> Probe:
    spec, settings = policy.spec, policy.spec.settings(settings)
    episode = Episode(Manifest().spec(EpisodeKey(probe.suite, 0, NOMINAL, 0, 0), settings))
    probe.shown = policy.shown(episode.observe())
    if spec.is_python:
        tasks = [(probe.suite, task) for task in KNOWN_SUITES[probe.suite].tasks[:2]]
        Examiner(policy, settings, seed).make(Visit(probe.suite, 0, settings, 0, tasks, {}))
    began = time.perf_counter()
    with begin(policy, episode, seed) as actor:
        probe.begin_s, enough = time.perf_counter() - began, MAX_QUERIES
        # A server's frames are drawn first, so that they don't count as its time.
        observe = (lambda: dict(episode.observe())) if spec.is_served else episode.observe
        observation = observe()
        while len(probe.chunks) < enough and not episode.done:
            began = time.perf_counter()
            probe.chunks.append(query(actor, observation, spec))
            probe.queries_s.append((replied := time.perf_counter()) - began)
            run_chunk(actor, episode, probe.chunks[-1])
            observation = observe()
            probe.between_s.append(time.perf_counter() - replied)
            if sum(probe.queries_s[1:]) + sum(probe.between_s) > ENOUGH_S:
                enough = MIN_QUERIES
    return probe
