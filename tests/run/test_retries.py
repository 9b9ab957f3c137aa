"""A retry is no second chance, and an error keeps its cause and none of the user's secrets."""

import http.client
import os
import random
import re
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from libero_rig import InputError, RigError, evaluate
from libero_rig.policies.resolve import resolve_policy
from libero_rig.report import Report
from libero_rig.run.folder import RunFolder
from tests.command_line import call, command
from tests.run.support import SMALL, digests

TINY = SMALL | {"axis": "nominal", "task": 0}


class Coin:
    """Moves up or down for a whole episode, by the toss of a coin, and sometimes crashes."""

    cameras = ()

    def __init__(self, seeded, crash_chance=0.0, late_step=None):
        self.seeded, self.crash_chance, self.late_step = seeded, crash_chance, late_step

    def reset(self):
        self.up = (random.random() if self.seeded else os.urandom(1)[0] / 256) < 0.5
        self.steps = 0

    def act(self, observation):
        self.steps += 1
        is_late = self.steps == self.late_step and not self.up
        if is_late or os.urandom(1)[0] < 256 * self.crash_chance:
            raise MemoryError("out of memory")
        return np.array([0, 0, 1 if self.up else -1, 0, 0, 0, -1]) * 0.2


def test_errors_at_random_steps_change_no_bit_of_a_seeded_policy(tmp_path):
    options = TINY | {"starts": 30, "stop_after": 0}
    calm = evaluate(Coin, arguments={"seeded": True}, **options).rows
    for _ in range(10):
        try:
            rough = evaluate(
                Coin, tmp_path, arguments={"seeded": True, "crash_chance": 0.1}, **options
            )
            break
        except RigError as error:
            assert "out of memory" in str(error)
    assert digests(rough.rows) == digests(calm)
    tries = RunFolder(tmp_path).tries()
    assert len(tries) > 8 and not any(row.resampled for row in rough.rows)
    assert all(row.tries == 1 + len(tries.get(row.key, [])) for row in rough.rows)


@pytest.mark.parametrize("seeded", [True, False])
def test_an_error_that_only_failures_reach_never_turns_them_into_successes(seeded, tmp_path):
    for _ in range(2):
        try:
            evaluate(
                Coin,
                tmp_path,
                arguments={"seeded": seeded, "late_step": 6},
                stop_after=0,
                **TINY | {"starts": 30},
            )
        except RigError as error:
            assert "out of memory" in str(error)
    folder = RunFolder(tmp_path)
    tries, rows = folder.tries(), list(folder.rows())
    assert 3 <= len(tries) <= 27
    for row in rows:
        if row.key not in tries:
            assert folder.trace(row).actions[0, 2] > 0
        elif row.scored:
            assert not seeded and row.resampled and (folder.trace(row).actions[:5, 2] < 0).all()


@pytest.mark.integration
def test_a_worker_that_dies_late_leaves_its_actions_for_the_retry(tmp_path):
    (file := tmp_path / "dies.py").write_text(
        "import os, time, numpy as np\n"
        "class Policy:\n"
        "    cameras = ()\n"
        "    def reset(self): self.steps = 0\n"
        "    def act(self, observation):\n"
        "        self.steps += 1\n"
        f"        if self.steps > 1: time.sleep(0.03)\n"
        f"        if self.steps == 6 and not os.path.exists('{tmp_path}/died'):\n"
        f"            open('{tmp_path}/died', 'w'); os.kill(os.getpid(), 9)\n"
        "        return np.random.default_rng().uniform(-1, 1, 7)\n"
    )
    (row,) = evaluate(f"{file}:Policy", tmp_path / "run", **TINY | {"starts": 1}).rows
    folder = RunFolder(tmp_path / "run")
    (lost,) = folder.tries()[row.key]
    assert "Killed" in lost.cause and len(lost.actions) == 5 and row.resampled
    assert np.array_equal(folder.trace(row).actions[:5], lost.actions)


BUGGY = """import json
def parse(text):
    return json.loads(text)
def act(observation, token="", endpoint="", note=""):
    if "cream" in observation["instruction"] and note:
        raise ValueError(f"401 for {endpoint} with {token!r} and {note}")
    return [0.5] * 7 if note else parse("{")
act.cameras = ()
"""
SECRETS = {
    "token": "tok3n",
    "endpoint": "https://me:pw1234@host/v1/abcdef?k=xyzzy",
    "note": "s3cr3t-text",
}


def test_an_error_names_the_users_line_and_keeps_the_traceback(tmp_path):
    (file := tmp_path / "mine.py").write_text(BUGGY)
    with pytest.raises(RigError, match=r"JSONDecodeError.*\(mine.py:3\)") as caught:
        evaluate(f"{file}:act", tmp_path / "run", **TINY)
    tries = [found for own in RunFolder(tmp_path / "run").tries().values() for found in own]
    assert len(tries) == 6
    for text in (*caught.value.__notes__, tries[0].traceback):
        assert 'mine.py", line 7, in act' in text and "raw_decode" in text


@pytest.mark.integration
def test_no_argument_is_stored_or_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(BUGGY)
    pairs = [f"{name}={value}" for name, value in SECRETS.items()]
    done = call("run", "mine.py:act", out="run", arg=pairs, **SMALL)
    assert done.returncode == 1 and "401 for" in done.stderr
    refused = call("run", "mine.py:act", out="run", arg=["note=another-s3cr3t"], **SMALL)
    report = Report.of("run")
    kept = Path(re.search(r"Details are in (\S+)\.", done.stderr)[1])
    texts = [
        done.stdout,
        done.stderr,
        refused.stderr,
        report.html(),
        report.json(),
        kept.read_text(),
    ]
    texts += [path.read_bytes().decode("latin-1") for path in Path("run").iterdir()]
    kept.unlink()
    assert refused.returncode == 1 and "in act" in texts[5]
    assert not re.search("tok3n|pw1234|abcdef?k|xyzzy|s3cr3t", "".join(texts))


def ask(url, method, path="/", **headers):
    link = http.client.HTTPConnection(urlsplit(url).netloc)
    link.request(method, path, b"{}\n" if method == "POST" else None, headers)
    reply = link.getresponse()
    return reply.status, reply.read()


def test_the_launcher_shows_no_argument_and_no_web_page_can_call_it(tmp_path, monkeypatch):
    from tests.policies.test_python import launcher_process

    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(BUGGY)
    command("launcher")
    ours = {"Content-Type": "application/octet-stream"}
    options = [word for name, value in SECRETS.items() for word in ("--arg", f"{name}={value}")]
    with launcher_process(".", "mine.py:act", *options) as url:
        status, greeting = ask(url, "GET", **ours)
        assert status == 200 and not re.search(b"tok3n|pw1234|s3cr3t", greeting)
        for method in ("GET", "POST"):
            assert ask(url, method, Origin="http://other.example", **ours)[0] == 404
            assert (
                ask(url, method, Host="other.example", **{"Content-Type": "text/plain"})[0] == 404
            )


def test_a_runs_own_host_answers_only_at_its_secret_path():
    class Batched:
        def act_batch(self, observations): ...

    with resolve_policy(Batched).started() as source:
        url, ours = source.policy.servers[0].url, {"Content-Type": "application/octet-stream"}
        assert [ask(str(url), "GET", path, **ours)[0] for path in ("/", url.path)] == [404, 200]


SLOW_IMPORT = """
import argparse, os, numpy as np
argparse.ArgumentParser().parse_args()
with open({log!r}, "a") as log: log.write("loaded\\n")
os.chdir({elsewhere!r})
def act(observation): return np.zeros(7)
class Batched:
    def act_batch(self, observations): return np.zeros((len(observations), 7))
class Crashes:
    def act_batch(self, observations): __import__("ctypes").string_at(0)
"""


@pytest.mark.integration
@pytest.mark.parametrize("name", ["act", "Batched"])
def test_a_policy_is_loaded_once_sees_no_options_and_moves_no_output(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("elsewhere").mkdir()
    log, elsewhere = tmp_path / "log", tmp_path / "elsewhere"
    Path("mine.py").write_text(SLOW_IMPORT.format(log=str(log), elsewhere=str(elsewhere)))
    assert call("run", f"mine.py:{name}", out="run", workers=1, **TINY).returncode == 0
    assert log.read_text() == "loaded\n" and len(list(RunFolder("run").scored())) == 2
    assert call("check", f"mine.py:{name}", picture="seen.png").returncode == 0
    assert Path("seen.png").exists() and not list(elsewhere.iterdir())


@pytest.mark.integration
def test_a_crash_inside_act_batch_is_named(tmp_path):
    (file := tmp_path / "mine.py").write_text(SLOW_IMPORT.format(log=os.devnull, elsewhere="."))
    done = call("run", f"{file}:Crashes", out=tmp_path / "run", workers=1, **TINY)
    assert done.returncode == 1 and 'mine.py", line 10 in act_batch' in done.stderr
    assert "runs `act_batch` died (Segmentation fault)" in done.stderr.splitlines()[-1]


def test_a_policy_that_cant_load_keeps_its_traceback_and_its_secret(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "class Policy:\n    def __init__(self, note): open(note)\n    def act(self, seen): ..."
    )
    with pytest.raises(InputError, match=r"FileNotFoundError.*<note>.*\(mine.py:2\)") as caught:
        evaluate(f"{file}:Policy", arguments={"note": "s3cr3t-text"}, **TINY)
    assert "in __init__" in caught.value.__notes__[0] and "s3cr3t" not in caught.value.__notes__[0]
