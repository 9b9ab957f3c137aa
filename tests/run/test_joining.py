"""How episodes share a worker's core and a server's batches."""

import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from libero_rig._support.computing import computing, wait_for_lull, waiting
from libero_rig.execution.worker import Parcel, serve
from libero_rig.policies.launcher import batching

THREADS = 4
all_of_them = threading.Barrier(THREADS, timeout=60)


def name_thread(_, item):
    time.sleep(0.002)
    return threading.get_ident()


def wait_for_the_others(_, item):
    with computing(), waiting():
        all_of_them.wait()
    return threading.get_ident()


def threads_that_ran(function, count):
    inbox, sent = SimpleQueue(), SimpleQueue()
    for number in range(count):
        inbox.put(Parcel(number, pickle.dumps(function), pickle.dumps(None), THREADS, None))
    inbox.put(None)
    serve(pickle.dumps(None), inbox, sent.put)
    _, *messages = (sent.get(timeout=60) for _ in range(1 + count))
    assert {message.kind for message in messages} == {"done"}
    return [message.content for message in sorted(messages)]


def test_no_thread_joins_while_another_computes():
    with computing():
        assert set(threads_that_ran(name_thread, 20)) == {threading.get_ident()}


def test_all_join_while_the_others_wait():
    assert len(set(threads_that_ran(wait_for_the_others, 5 * THREADS))) == THREADS


def test_a_wait_inside_a_wait_ends_no_lull():
    with computing():
        with waiting():
            with waiting():
                pass
            assert wait_for_lull(60)
        assert not wait_for_lull(0)


def test_one_thread_computes_at_a_time_and_a_wait_lets_the_next_in():
    entered = threading.Event()

    def compute():
        with computing():
            entered.set()

    with computing(), computing():
        threading.Thread(target=compute, daemon=True).start()
        assert not entered.wait(0.05)
        with waiting():
            assert entered.wait(60)


def test_calls_that_are_made_together_share_a_batch(monkeypatch):
    monkeypatch.setattr(batching, "USUAL_BATCH_S", 3000)
    batcher = batching.Batcher(lambda items: [len(items)] * len(items), 3)
    with ThreadPoolExecutor(4) as pool:
        pool.submit(batcher.run)
        first = pool.submit(batcher, 0)
        time.sleep(0.05)
        sizes = [*pool.map(batcher, [1, 2]), first.result()]
        batcher.stop()
    assert sizes == [3, 3, 3]


def test_a_batch_with_room_is_answered_however_short_its_wait(monkeypatch):
    monkeypatch.setattr(batching, "GATHERING_SHARE", 1e-9)
    batcher, answers = batching.Batcher(list, 3), []
    threading.Thread(target=batcher.run, daemon=True).start()
    calls = map(batcher, range(20_000))
    caller = threading.Thread(target=answers.extend, args=[calls], daemon=True)
    caller.start()
    caller.join(60)
    batcher.stop()
    assert answers == list(range(20_000))
