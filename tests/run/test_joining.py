"""A worker takes on a further item only when its core would otherwise idle."""

import pickle
import threading
import time
from queue import SimpleQueue

from libero_rig._support.computing import computing, wait_for_lull, waiting
from libero_rig.execution.worker import Parcel, serve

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
