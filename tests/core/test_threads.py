"""Sharing jobs among threads, and drawing an observation's frames together."""

import threading
from collections import Counter
from functools import partial

import numpy as np
import pytest

from libero_rig import make
from libero_rig._support import read_ahead, spinning
from libero_rig._support.read_ahead import RETRY_EVERY, ReadAhead, SpareThreads
from libero_rig._support.threads import Threads

IMAGES = "agentview_image", "robot0_eye_in_hand_image"


def pretend_idle_cores(monkeypatch, are_idle):
    monkeypatch.setattr(Threads, "have_own_cores", are_idle)


def test_jobs_run_at_once_and_another_threads_error_is_raised():
    threads, both, caller = Threads(2), threading.Barrier(2, timeout=60), threading.get_ident()

    def job(_):
        both.wait()
        if threading.get_ident() != caller:
            raise KeyError

    with pytest.raises(KeyError):
        threads.run(job, 2)
    threads.run(lambda _: both.wait(), 2)


@pytest.mark.parametrize("spins", [True, False])
def test_every_job_has_run_once_when_a_batch_returns(monkeypatch, spins):
    pretend_idle_cores(monkeypatch, spins)
    threads = Threads(3)
    for count in np.random.default_rng(0).integers(0, 9, 40).tolist():
        ran = []
        threads.run(noting_in(ran), count)
        assert sorted(ran) == list(range(count)) and not spinning.hints[spinning.IS_SHARING]


@pytest.mark.parametrize("count", [1, 3])
def test_the_parts_of_a_job_run_in_order_on_any_thread(count):
    ran = []

    def job(index):
        for part in range(index):
            noting_in(ran)((index, part))
            yield

    Threads(count).run(job, 6)
    assert sorted(ran, key=lambda pair: pair[0]) == [(i, p) for i in range(6) for p in range(i)]


def noting_in(ran):
    # NumPy lets go of the GIL in a sum this long.
    return lambda index: np.ones(20_000).sum() and ran.append(index)


def test_threads_that_wait_rather_than_run_stop_spinning():
    threads, never = Threads(2), threading.Event()
    assert threads.have_own_cores
    for _ in range(10):
        threads.run(lambda _: never.wait(0.005), 2)
    assert not threads.have_own_cores


def test_a_spare_thread_is_only_tried_now_and_then_while_no_core_is_idle(monkeypatch):
    pretend_idle_cores(monkeypatch, False)
    shared, ran, spare = [], [], SpareThreads(2)
    monkeypatch.setattr(Threads, "run", lambda *_: shared.append(1))
    for _ in range(2 * RETRY_EVERY):
        spare.run(ran.append, 2)
    assert len(shared) == 2 and ran == [0, 1] * (2 * RETRY_EVERY - 2)


@pytest.mark.parametrize(
    ("reads", "in_vain"),
    [
        (["ab"] * 5, {}),
        (["ab", "", "", "ba", "", "", "ab", "", ""], {}),
        (["ab", "a", "a", "ab", "a", "a"], {}),
        (["ab", "ab", "ab", "a", "a", "a"], {"b": 1}),
    ],
)
def test_a_frame_is_drawn_in_vain_only_as_its_reader_gives_it_up(reads, in_vain):
    ahead, drawn = ReadAhead(), Counter()

    def draw(step, key):
        drawn[key] += 1
        return step, key

    for step, keys in enumerate(reads):
        draws = ahead.lazily({key: partial(draw, step, key) for key in "ab"})
        assert [draws[key]() for key in keys] == [(step, key) for key in keys]
    assert drawn - Counter("".join(reads)) == in_vain


def test_make_draws_two_frames_at_once_and_changes_no_bit(monkeypatch):
    pretend_idle_cores(monkeypatch, True)
    monkeypatch.setattr(read_ahead, "spare_threads", lambda spare=SpareThreads(2): spare)  # noqa: B008
    env, both = make("libero_spatial", image_size=32), threading.Barrier(2, timeout=60)
    dict(env.reset(seed=0)[0]), dict(env.step(np.ones(7))[0])
    seen, renderer = env.step(np.ones(7))[0], env.episode.renderer
    expected, draw = env.episode.observe(), renderer.draw
    with monkeypatch.context() as patched:
        patched.setattr(renderer, "draw", lambda *args: (both.wait(), draw(*args))[1])
        frames = [seen[key] for key in IMAGES]
    assert all(map(np.array_equal, frames, [expected[key] for key in IMAGES]))
