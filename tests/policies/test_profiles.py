"""Profiles as users write them, and the servers that they name."""

import contextlib
import re
from pathlib import Path

import pytest

from libero_rig import InputError, evaluate
from libero_rig.policies.base import TaskInfo
from libero_rig.policies.resolve import resolve_policy
from libero_rig.policies.served.profile import MODELS, load_profile
from tests.policies import servers
from tests.policies.models import KEY, STILL, played, still

ROOT = Path(__file__).parents[2]
MINIMAL = 'protocol = "openpi"\n[actions]\ngripper = "unchanged"\n'


def test_the_example_profile_works_as_notepad_saves_it(tmp_path):
    text = (ROOT / "examples" / "profile.toml").read_text()
    (path := tmp_path / "Mine.TOML").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    requests = []
    with servers.openpi(lambda r: requests.append(r) or {"actions": [[0] * 7] * 16}) as url:
        assert played(path, url, seconds=0.5).actions[0][6] == 1
    assert len(requests) == 2 and requests[0]["front"].shape == (224, 224, 3)


def test_letter_case_matters_only_in_the_requests_keys(tmp_path):
    text = (ROOT / "examples" / "profile.toml").read_text().replace("front", "Front")
    (tmp_path / "clean.toml").write_text(text)
    for word in ("protocol", "openpi", "[images]", "flip", "rot180", "one_opens", "steps"):
        text = text.replace(word, word.upper())
    (tmp_path / "loud.toml").write_text(text, newline="\r")
    clean, loud = (load_profile(str(tmp_path / name)) for name in ("clean.toml", "loud.toml"))
    assert clean == loud and "Front" in loud.images


def test_a_profile_may_extend_another_but_not_inherit_its_rates(tmp_path):
    (path := tmp_path / "mine.toml").write_text('base = "xvla"\n[options]\nsteps = 10')
    mine, base = load_profile(str(path)), load_profile("xvla")
    assert mine.images == base.images and mine.options.predicted_state and mine.options.steps == 10
    assert not mine.published.percent and mine.published.max_steps == base.published.max_steps


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("protocol = ", "Can't read .* Invalid value"),
        ("a = " + "[" * 9999, "Can't read .* nested too deeply"),
        ("#" * 99_999, "over 64 KB"),
        ('protocol = "openpi"', "missing required field `actions`"),
        (MINIMAL + "griper = 1", "Unknown key of actions 'griper'. Did you mean 'gripper'"),
        (MINIMAL + '[images]\na = { camera = "scene" }', "missing required field `flip`"),
        (MINIMAL + '[states]\na = ["eef_position"]', "Did you mean 'eef_pos'"),
        (MINIMAL + '[states]\na = ["zeros"]', "how many zeros"),
        (MINIMAL + "[options]\npredicted_state = true", "Only absolute"),
        (MINIMAL + "[options]\nchunk_size = 8", "no use for chunk_size"),
        ('base = "pi5"', "Did you mean 'pi05'"),
        ('base = "pi05"\nsuites = ["spatial"]', "Unknown suite"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_profile_gets_one_line(tmp_path, text, message):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        resolve_policy(path, name="n", servers=["127.0.0.1:1"])
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"servers": []}, "add `server` ws://"),
        ({"name": None}, "`name`"),
        ({"servers": ["http://127.0.0.1:1"]}, "doesn't speak http"),
        ({"servers": ["ws://127.0.0.1:port"]}, "isn't an address"),
        ({"servers": ["spatial=ws://127.0.0.1:1"]}, "Did you mean 'libero_spatial'"),
        ({"servers": ["ws://me:secret@127.0.0.1:1"]}, "can't hold a password"),
        ({"arguments": {"step": "5"}}, "Did you mean 'steps'"),
        ({"arguments": {"steps": "0"}}, "for steps in `arguments`"),
    ],
)
def test_bad_options_get_one_line(options, message):
    with pytest.raises(InputError, match=message) as caught:
        resolve_policy("pi05", **{"name": "n", "servers": ["127.0.0.1:1"]} | options)
    assert "secret" not in str(caught.value)


def test_identity_follows_what_changes_actions_and_not_the_address():
    def identity(url="127.0.0.1:1", **arguments):
        return resolve_policy("pi05", name="n", servers=[url], arguments=arguments).spec.identity

    assert identity() == identity("127.0.0.1:2", timeout_s="5") != identity(steps="10")


def test_each_suite_goes_to_its_own_server():
    answers = {suite: still("openvla-oft") for suite in ("libero_goal", KEY.suite)}
    options = {"name": "n", "task": KEY.task, "axis": "nominal", "starts": 1, "max_seconds": 0.1}
    with contextlib.ExitStack() as stack:
        urls = {suite: stack.enter_context(servers.oft(a)) for suite, a in answers.items()}
        evaluate("openvla-oft", server=[f"{s}={u}" for s, u in urls.items()], workers=1, **options)
        with pytest.raises(InputError, match="serves one suite"):
            evaluate("openvla-oft", server=urls[KEY.suite], **options)
    heard = [{request["instruction"][:14] for request in a.requests} for a in answers.values()]
    assert heard == [{"push the plate"}, {"pick up the bo"}]


def test_episodes_go_to_the_emptiest_server_and_pass_over_a_dead_one():
    task_info = TaskInfo(KEY.suite, "")
    with contextlib.ExitStack() as stack, contextlib.ExitStack() as second:
        urls = [s.enter_context(servers.launched(lambda _: STILL)) for s in (stack, second)]
        policy = resolve_policy("launcher", name="n", servers=urls)

        def begin():
            return stack.enter_context(contextlib.closing(policy.begin(task_info))).url.geturl()

        assert [begin() for _ in range(4)] == urls * 2
        second.close()
        assert [begin() for _ in range(3)] == urls[:1] * 3


def test_a_batching_server_gets_enough_episodes_and_unlike_servers_are_refused():
    with servers.harness(None, max_batch_size=32) as url, servers.harness(None, asks={}) as other:
        with resolve_policy("vla-eval", name="n", servers=[url]).started() as source:
            assert source.spec.in_flight >= 64
        with pytest.raises(InputError, match="same model and settings"):
            resolve_policy("vla-eval", name="n", servers=[url, other]).started().__enter__()


def test_the_docs_give_our_command_for_every_model():
    text = (ROOT / "docs" / "guides" / "models.md").read_text()
    assert set(MODELS) - {"launcher"} <= set(re.findall(r"libero-rig run ([\w-]+)", text))
