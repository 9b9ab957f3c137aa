import contextlib
import os
import random
import resource
import signal
import subprocess
import threading
import time

import numpy as np
import pytest

import libero_rig
from libero_rig.run.folder import RunFolder
from tests.command_line import argv
from tests.policies import servers
from tests.run.support import SMALL, all_gone, descendants, exported, policy, stored, wait_until

LONG = SMALL | {"starts": 50}
FIRST = SMALL | {"task": 0, "axis": "nominal", "starts": 1}


def heed_ctrl_c():
    # A shell that runs the tests in the background would have it ignored.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(out, name="unhurried", filters=LONG, workers=1, **popen):
    words = argv("run", policy(name), out=out, workers=workers, **filters)
    return subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **popen
    )


@pytest.mark.integration
@pytest.mark.parametrize(
    ("number", "status"),
    [
        (signal.SIGKILL, -signal.SIGKILL),
        (signal.SIGTERM, 143),
        (signal.SIGINT, 130),
    ],
)
def test_a_signal_loses_no_stored_episode_and_leaves_no_process(tmp_path, number, status):
    run = start(tmp_path, preexec_fn=heed_ctrl_c)
    before, workers = wait_until(lambda: stored(tmp_path)), descendants(run.pid)
    run.send_signal(number)
    _, messages = run.communicate()
    assert run.returncode == status and "Traceback" not in messages
    assert workers and wait_until(lambda: all_gone(workers))
    assert stored(tmp_path).items() >= before.items()
    # The dead run's lock is no obstacle.
    libero_rig.evaluate(policy("unhurried"), tmp_path, **FIRST)


@pytest.mark.integration
@pytest.mark.parametrize(("server", "status"), [("same", 130), ("other", 1), ("hung", 130)])
def test_ctrl_c_checks_a_server_once_more_unless_it_is_pressed_again(tmp_path, server, status):
    has_changed, is_over = threading.Event(), threading.Event()

    def model(_):
        if server == "hung" and has_changed.is_set():
            is_over.wait()
        time.sleep(0.02)
        return np.full((10, 7), 0.5 if server == "other" and has_changed.is_set() else 0.1)

    with servers.pi05(model) as url, contextlib.ExitStack() as stack:
        stack.callback(is_over.set)
        words = argv("run", "pi05", name="mine", server=url, out=tmp_path, workers=1, **LONG)
        run = subprocess.Popen(words, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c)
        stack.callback(run.kill)
        before = wait_until(lambda: stored(tmp_path))
        has_changed.set()
        run.send_signal(signal.SIGINT)
        if server == "hung":
            assert any("Ctrl-C skips" in line for line in run.stderr)
            run.send_signal(signal.SIGINT)
        messages = run.stderr.read()
        assert run.wait() == status and "Traceback" not in messages
    scored = len(list(RunFolder(tmp_path).scored()))
    assert scored == 0 if server == "other" else scored >= len(before)


@pytest.mark.integration
def test_a_full_disk_stops_the_run_and_spoils_nothing(small_run, tmp_path):
    room = (small_run / "shard-0-of-1.sqlite").stat().st_size * 2 // 3
    run = start(
        tmp_path,
        "wander",
        SMALL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    _, messages = run.communicate()
    assert run.returncode == 1 and "free space" in messages.splitlines()[-1]
    assert 0 < len(stored(tmp_path)) < 12
    libero_rig.evaluate(policy("wander"), tmp_path, workers=1, **SMALL)
    assert exported(tmp_path) == exported(small_run)


@pytest.mark.integration
def test_twenty_kills_at_random_moments_change_no_row(tmp_path):
    chance, out, kept = random.Random(0), tmp_path / "killed", {}
    filters = LONG | {"task": [0, 1, 2, 3]}
    run = start(out, filters=filters, workers=2)
    for victim in chance.sample(["parent", "worker"] * 10, 20):
        # Half of the kills fall among episodes, and the rest at any moment from the launch on.
        if chance.random() < 0.5:
            wait_until(lambda kept=kept, run=run: len(stored(out)) > len(kept) or run.poll())
        assert run.poll() is None, run.stderr.read()
        time.sleep(chance.uniform(0, 1))
        if victim == "worker":
            with contextlib.suppress(ProcessLookupError):
                pid = chance.choice(wait_until(lambda run=run: descendants(run.pid)))
                os.kill(pid, signal.SIGKILL)
        else:
            workers = descendants(run.pid)
            run.kill()
            run.communicate()
            assert run.returncode == -signal.SIGKILL
            wait_until(lambda workers=workers: all_gone(workers))
            run = start(out, filters=filters, workers=2)
        now = stored(out)
        assert now.items() >= kept.items()
        kept = now
    assert run.wait() == 0, run.stderr.read()
    libero_rig.evaluate(policy("unhurried"), tmp_path / "calm", workers=4, **filters)
    assert exported(out) == exported(tmp_path / "calm")
