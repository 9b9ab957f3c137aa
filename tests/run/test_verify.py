import dataclasses

import imageio_ffmpeg
import msgspec
import numpy as np
import pytest
from PIL import Image

import libero_rig
from benchmarks import synthetic
from libero_rig import InputError, RigError
from libero_rig.conditions import Condition
from libero_rig.episode import Episode, begin_episode
from libero_rig.faults import Ladders, load_ladders
from libero_rig.faults.control import ActionFrame, ActuationGain
from libero_rig.faults.rigfile import load_rig
from libero_rig.manifest import Manifest
from libero_rig.render import get_renderer
from libero_rig.report.replay import choose_episodes
from libero_rig.report.video import CAPTION_HEIGHT, EpisodeVideo, title_of
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Record, Row
from libero_rig.run.trace import Recorder
from libero_rig.run.writer import writing
from libero_rig.spec import EpisodeKey, EpisodeSpec, Settings
from libero_rig.studies.verification.assessment import Assessment, without_score
from libero_rig.studies.verification.reproduce import Finding
from libero_rig.studies.verification.verify import check_episode, stated_settings
from tests.command_line import call, command
from tests.run.support import FORMAT_1, edit, policy

OTHER_CPU = {
    "NUMBA_CPU_NAME": "generic",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-FMA4,-AVX2",
}
KEY = EpisodeKey("libero_object", 0, "actuation_gain", 1, 0)
NOMINAL = KEY._replace(axis="nominal", level=0)
SHORT = Settings(max_seconds=0.5)
LADDERS = load_ladders().table
DOWN = [0.3, 0.2, -0.5, 0, 0, 0.1, 1]


@pytest.fixture(autouse=True)
def few_nudges(monkeypatch):
    monkeypatch.setattr("libero_rig.studies.verification.reproduce.NUDGES", (1e-12, 1e-6))
    monkeypatch.setattr("libero_rig.studies.verification.reproduce.START_NUDGES", (1e-9,))


def played(spec, actions=(DOWN,) * 1000):
    episode = begin_episode(spec)
    recorder = Recorder(episode)
    for action in actions:
        if not episode.done:
            episode.step(action)
            recorder.after_step(episode)
    outcome = "success" if episode.success else "failure"
    row = Row.of(spec.key, outcome, episode.steps, episode.flag or "")
    return row, recorder.trace(spec.to_json())


def short(spec=None, variant="", settings=SHORT, **options):
    spec = spec or Manifest().spec(KEY)
    return played(
        dataclasses.replace(spec, key=spec.key._replace(variant=variant), settings=settings),
        **options,
    )


@pytest.fixture(scope="module")
def success():
    """A row and its trace, and the settings of its run."""
    folder = RunFolder(FORMAT_1)
    row = next(row for row in folder.rows() if row.success)
    spec = EpisodeSpec.from_json(row.key, folder.trace(row).setup)
    return *played(spec, folder.trace(row).actions), spec.settings


def check(row, trace, settings=SHORT):
    """With a fresh digest, so that physics has to tell. The platform's name must not matter."""
    row = row._replace(digest=trace.digest(row))
    finding = check_episode(LADDERS, settings, (row, trace.pack()))
    assert check_episode(LADDERS, settings, (row._replace(platform="x"), trace.pack())) == finding
    return finding


def shifted(trace, field, index, amount):
    values = getattr(trace, field).copy()
    values[index] += amount
    return trace._replace(**{field: values})


def test_honest_episodes_are_exact(success):
    assert success[0].success and check(*success).verdict == "exact"
    assert check(*short()).verdict == "exact"
    assert check(*short(actions=[DOWN, [np.nan] * 7])).verdict == "exact"


def test_rounding_is_confirmed():
    row, trace = short()
    assert check(row, shifted(trace, "checkpoints", (0, 1), 1e-11)).verdict == "reproduced"


def without_checkpoint(row, trace, index):
    steps = np.delete(trace.checkpoint_steps, index).tolist()
    kept = np.delete(trace.checkpoints, index, axis=0)
    return row, trace._replace(checkpoint_steps=steps, checkpoints=kept)


def moving(field, index, amount):
    return lambda row, trace: (row, shifted(trace, field, index, amount))


def claiming(**fields):
    return lambda row, trace: (row._replace(**fields), trace)


EDITS = {
    "steered": moving("actions", (3, 1), 0.3),
    "teleported": moving("checkpoints", (2, 10), 0.05),
    "teleported at the end": moving("checkpoints", (-1, 10), 0.05),
    "clock": moving("checkpoints", (-1, 0), 1),
    "controller's memory": moving("checkpoints", (-1, -1), 0.5),
    "nan state": moving("checkpoints", (1, 10), np.nan),
    "infinite state": moving("checkpoints", (-1, 10), np.inf),
    "huge state": moving("checkpoints", (1, 10), 1e9),
    "nan action with no flag": moving("actions", (-1, 0), np.nan),
    "flipped": claiming(outcome="success"),
    "false divergence": claiming(flag="diverged"),
    "false nan": claiming(flag="nan_action"),
    "success as a flag": claiming(flag="success"),
    "flagged success": claiming(outcome="success", flag="diverged"),
    "other start": claiming(start=8),
    "other task": claiming(task=1),
    "other level": claiming(level=5),
    "other axis": claiming(axis="camera_fov"),
    "no such level": claiming(level=6),
    "no such task": claiming(task=10),
    "no such suite": claiming(suite="libero_80"),
    "no such start": claiming(start=50),
    "other length": claiming(steps=9),
    "skipped stretch": lambda *stored: without_checkpoint(*stored, 1),
    "skipped last step": lambda *stored: without_checkpoint(*stored, -2),
    "shortened": lambda *_: short(actions=[DOWN] * 6),
    "lengthened": lambda *_: short(settings=Settings(max_seconds=0.7)),
    "unsettled": lambda *_: short(settings=dataclasses.replace(SHORT, settle_steps=0)),
    "no fault": lambda *_: short(dataclasses.replace(Manifest().spec(KEY), faults=())),
    "other noise": lambda *_: short(dataclasses.replace(Manifest().spec(KEY), noise_seed=1)),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_episode_is_a_mismatch(name):
    assert check(*EDITS[name](*short())).verdict == "mismatch"


def test_another_starts_actions_and_states_are_a_mismatch():
    row, own = short()
    _, other = short(Manifest().spec(KEY._replace(start=2)))
    assert "from the stored state" in check(row, other._replace(setup=own.setup)).reason


def spliced(success):
    """The arm idles, and the last two states and the last action are a success's."""
    row, won, settings = success
    spec = EpisodeSpec.from_json(row.key, won.setup)
    _, lost = played(spec, [*np.zeros((row.steps - 1, 7)), won.actions[-1]])
    lost.checkpoints[-2:] = won.checkpoints[-2:]
    return row, lost, settings


def test_a_spliced_ending_is_a_mismatch(success):
    assert check(*spliced(success)).verdict == "mismatch"


def test_even_boundless_chaos_confirms_no_splice(success, monkeypatch):
    monkeypatch.setattr("libero_rig.studies.verification.reproduce.CALM_GAP", np.inf)
    finding = check(*spliced(success))
    assert finding.verdict == "unreproduced" and not finding.within_reach


def test_an_outcome_that_only_a_nudge_reaches_is_not_confirmed(monkeypatch, tmp_path):
    """A nudge so large that the simulation diverges stands in for chaos."""
    # MuJoCo logs its warnings in the working folder.
    monkeypatch.chdir(tmp_path)
    for name in ("NUDGES", "START_NUDGES"):
        monkeypatch.setattr(f"libero_rig.studies.verification.reproduce.{name}", (1e12,))
    row, trace = short(actions=[DOWN])
    finding = check(row._replace(flag="diverged"), trace)
    assert finding.verdict == "unreproduced" and finding.within_reach


def test_a_success_cannot_be_claimed_a_step_early(success):
    row, trace, settings = success
    early, trace = played(EpisodeSpec.from_json(row.key, trace.setup), trace.actions[:-1])
    assert check(early._replace(outcome="success"), trace, settings).verdict == "mismatch"


def test_a_rigs_episode_must_have_the_faults_of_its_name(tmp_path):
    path = tmp_path / "a: b.toml"
    path.write_text("[action_frame]\ndegrees=[1e-5, 9]\nabout=[0,0,1]\n[actuation_gain]\npercent=9")
    rig = load_rig(path)
    episodes = [NOMINAL._replace(start=1).under(c) for c in Condition.of_rig(rig).group()]
    specs = [Manifest().spec_on(e.condition.part_of(rig), e) for e in episodes]
    name, together = episodes[0].variant, specs[0]
    assert all(check(*short(spec, name)).verdict == "exact" for spec in specs)
    frame, gain = together.faults
    for faults in (
        (),
        (frame,),
        (frame, ActuationGain(9)),
        (ActionFrame(1e-5, frame.about), gain),
        (ActionFrame(frame.degrees, (1, 0, 0)), gain),
    ):
        assert "names" in check(*short(dataclasses.replace(together, faults=faults), name)).reason


@pytest.mark.parametrize(
    ("variant", "faults", "verdict"),
    [
        ("tolerance percent=-12.5", [ActuationGain(-12.5)], "exact"),
        ("tolerance percent=-12.5", [ActuationGain(-1)], "mismatch"),
        ("tolerance percent=-12.5", [ActuationGain(-12.5), ActuationGain(14)], "mismatch"),
        ("tolerance percent=-12.5", [], "mismatch"),
        ("same-steps", [], "mismatch"),
        ("preflight", [ActuationGain(5)], "mismatch"),
        ("anything", [], "mismatch"),
    ],
)
def test_a_studys_episode_must_have_the_faults_of_its_name(variant, faults, verdict):
    spec = Manifest().spec(NOMINAL)
    spec = dataclasses.replace(spec, key=KEY._replace(level=0), faults=tuple(faults))
    assert check(*short(spec, variant)).verdict == verdict


@pytest.mark.integration
@pytest.mark.parametrize(
    ("words", "options"),
    [
        (["tolerance"], {"axis": "base_pose", "per_task": 2, "max_seconds": 8}),
        (["diagnose", "control-rate"], {"level": 2, "max_seconds": 0.3}),
        (["preflight"], {"published": 2}),
    ],
)
def test_each_studys_folder_verifies(words, options, tmp_path, in_process):
    options |= {"suite": "libero_object", "task": 0, "starts": 1, "workers": 1, "out": tmp_path}
    done = call(*words, "scripted", **options)
    assert RunFolder(tmp_path).variants(), done.stderr
    command("verify", tmp_path)


def rewritten(source, out, change=lambda row: row, sessions=None, shard="0/1", **header):
    """A copy of a folder with fresh digests throughout. A row changed to None is left out."""
    folder, records = RunFolder(source), []
    for row in folder.rows():
        if new := change(row):
            trace = folder.trace(row)
            records.append(Record(new._replace(digest=trace.digest(new)), trace.pack()))
    with writing(out, msgspec.structs.replace(folder.provenance, **header), shard) as database:
        database.add(records, folder.sessions() if sessions is None else sessions)
    return out


def test_an_honest_folder_passes_and_says_what_it_is_of(small_run):
    assert command("verify", small_run).splitlines() == [
        "Tasks: 2. Conditions: 3. Starts of each: 2.",
        "These are not the benchmark's conditions: max_seconds is 0.4.",
        "Confirmed 12 of 12 episodes: 12 bit for bit.",
    ]


def test_a_sample_confirms_only_itself(small_run):
    shown = command("verify", small_run, sample=2)
    assert "Confirmed 2 of 12" in shown and "10 were outside the sample" in shown


def first_is(change):
    return lambda row: change(row) if row.key[1:5] == (0, "base_pose", 3, 0) else row


@pytest.mark.parametrize("sessions", [None, []])
@pytest.mark.parametrize("change", [lambda _: None, lambda row: row._replace(outcome="error")])
def test_a_failure_that_is_gone_is_no_pass(small_run, tmp_path, change, sessions):
    with pytest.raises(RigError, match="no score could be failures"):
        command("verify", rewritten(small_run, tmp_path, first_is(change), sessions), sample=1)


def test_a_rigs_deleted_episodes_are_missed(tmp_path):
    (tmp_path / "rig.toml").write_text("[control_rate]\nhz = 10\n[action_frame]\ndegrees = 25")
    tiny = {"suite": "libero_object", "task": 0, "starts": 2, "max_seconds": 0.2, "workers": 1}
    libero_rig.evaluate(policy("wander"), tmp_path / "run", rig=tmp_path / "rig.toml", **tiny)
    assert not without_score(RunFolder(tmp_path / "run"))
    kept = rewritten(
        tmp_path / "run", tmp_path / "cut", lambda r: not (r.variant and r.start) and r
    )
    assert [episode.start for episode in without_score(RunFolder(kept))] == [1, 1, 1]


def test_a_second_shard_with_another_outcome_is_a_mismatch(own_run):
    later = first_is(lambda row: row._replace(outcome="success", finished_at=row.finished_at + 1))
    rewritten(own_run, own_run, later, shard="1/2")
    done = call("verify", own_run, sample=1)
    assert done.returncode == 1 and "1 of 2 episodes are not" in done.stderr
    assert "both as a success and as a failure" in done.stdout


HARDER = Ladders(LADDERS | {"base_pose": {"cm": [20.0] * 5, "degrees": [9.0] * 5}})


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (lambda run: {"budget_s": dict.fromkeys(run.budget_s, 0.2)}, "budget"),
        (lambda run: {"ladders": HARDER.table}, "manifest"),
        (
            lambda run: {"ladders": HARDER.table, "manifest_digest": Manifest(HARDER).digest()},
            "4 of 12 episodes are not",
        ),
        (
            lambda run: {
                "budget_s": dict.fromkeys(run.budget_s, 0.2),
                "settings": run.settings | {"max_seconds": 0.2},
            },
            "12 of 12 episodes are not",
        ),
        (lambda run: {"identity": RunFolder(FORMAT_1).provenance.identity}, "not privileged"),
    ],
)
def test_an_edited_header_is_refused(small_run, tmp_path, header, message):
    with pytest.raises(RigError, match=message):
        command("verify", rewritten(small_run, tmp_path, **header(RunFolder(small_run).provenance)))


def assessed(within_reach=False, **verdicts):
    found = Assessment()
    for verdict, count in verdicts.items():
        for _ in range(count):
            found.add(Row.of(KEY, "success"), Finding(verdict, within_reach=within_reach))
    return found


def test_unreproduced_episodes_widen_the_score_and_many_are_refused():
    assert assessed(reproduced=78, unreproduced=2).success_bounds == (1, 78 / 80, 1)
    assert not assessed(reproduced=78, unreproduced=2).too_many_unreproduced
    assert not assessed(exact=80).too_many_unreproduced
    assert assessed(reproduced=60, unreproduced=20).too_many_unreproduced
    assert not assessed(True, reproduced=60, unreproduced=20).too_many_unreproduced
    assert assessed(exact=5000, unreproduced=3).too_many_unreproduced


def test_verify_names_the_edited_episodes(own_run):
    first = "WHERE task = 0 AND start = 0 AND axis = ?"
    edit(own_run, f"UPDATE episodes SET outcome = 'success' {first}", "nominal")
    others = short()[1].pack().actions
    where = f"WHERE id = (SELECT trace FROM episodes {first})"
    edit(own_run, f"UPDATE traces SET actions = ? {where}", others, "base_pose")
    done = call("verify", own_run, workers=1)
    assert done.returncode == 1 and "Confirmed 10 of 12 episodes: 10 bit for bit." in done.stdout
    assert sorted(line.split(":")[0] for line in done.stdout.splitlines()[:2]) == [
        "libero_object task 0, base_pose level 3, start 0",
        "libero_object task 0, nominal level 0, start 0",
    ]


def test_format_1_still_verifies():
    assert "Confirmed 2 of 2" in command("verify", FORMAT_1)


@pytest.mark.integration
def test_verify_passes_under_another_cpus_arithmetic(tmp_path):
    libero_rig.evaluate("scripted", tmp_path, task=1, axis="control_rate", level=4, starts=1)
    done = call("verify", tmp_path, env=OTHER_CPU)
    assert done.returncode == 0, done.stdout
    assert "with other rounding" in done.stdout


def test_a_replay_never_shows_a_success_that_its_actions_miss(success, tmp_path, monkeypatch):
    row, trace, _ = spliced(success)
    with writing(tmp_path, RunFolder(FORMAT_1).provenance, "0/1") as database:
        database.add([Record(row._replace(digest=trace.digest(row)), trace.pack())])
    folder = RunFolder(tmp_path)
    assert stated_settings(folder) == success[2]
    with pytest.raises(InputError, match=r"Can't replay .* from the stored state"):
        command("replay", tmp_path, out=tmp_path / "forged.gif")

    monkeypatch.setattr("libero_rig.studies.verification.reproduce.CALM_GAP", np.inf)
    reel = EpisodeVideo(folder, row.key, 128, "cpu")
    last, idle = reel.frame(1000), begin_episode(EpisodeSpec.from_json(row.key, trace.setup))
    for action in trace.actions:
        idle.step(action)
    scene = get_renderer("cpu").draw(idle.view("agentview"), 128)[::-1]
    assert np.array_equal(last[CAPTION_HEIGHT:, :128], scene)
    assert (last[:CAPTION_HEIGHT] == (255, 215, 0)).all(axis=-1).any()


def test_replay_makes_a_gif_beside_its_twin_and_an_mp4(small_run, tmp_path):
    episode = {"suite": "libero_object", "task": 0, "axis": "base_pose", "level": 3}
    command("replay", small_run, "--twin", **episode, start=0, size=64, out=tmp_path / "twin.gif")
    with Image.open(tmp_path / "twin.gif") as gif:
        assert gif.size == (4 * 64, 64 + CAPTION_HEIGHT)
        first = np.asarray(gif.convert("RGB"), int)[CAPTION_HEIGHT:]
        gif.seek(8)
        last = np.asarray(gif.convert("RGB"), int)[CAPTION_HEIGHT:]
    assert np.abs(first - last).mean() > 1
    assert np.abs(first[:, :128] - first[:, 128:]).mean() > 1
    command("replay", small_run, **episode, start=0, size=33, out=tmp_path / "one.mp4")
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "one.mp4")[0] == 9 + 20
    with pytest.raises(InputError, match="doesn't hold"):
        command("replay", small_run, **episode, start=9, out=tmp_path / "none.mp4")


def test_replay_takes_each_value_of_a_repeated_filter(small_run, tmp_path):
    either = {"task": [0, 9], "axis": ["nominal", "base_pose"], "level": [0, 3], "start": 0}
    command("replay", small_run, **either, suite="libero_object", size=16, workers=1, out=tmp_path)
    assert len(list(tmp_path.glob("*.mp4"))) == 2
    with pytest.raises(InputError, match="doesn't hold task 8 or 9"):
        command("replay", small_run, task=[8, 9], out=tmp_path / "none.mp4")


def test_a_caption_gives_the_fault_with_its_signed_size():
    keys = [("nominal", 0, 0), ("table_height", 3, 0), ("table_height", 3, 1), ("base_pose", 2, 0)]
    assert [title_of(Manifest().spec(EpisodeKey("libero_goal", 0, *key))) for key in keys] == [
        "No fault",
        "Table height, +4 cm",
        "Table height, −4 cm",
        "Base pose, 2 cm, 2°",
    ]


def test_replay_chooses_the_mildest_failure_that_fits(tmp_path):
    outcomes = {("nominal", 0): 1, ("base_pose", 1): 1, ("base_pose", 4): 0, ("camera_fov", 2): 0}
    episodes = [("p", "libero_goal", 0, *condition, 0, won) for condition, won in outcomes.items()]
    folder = RunFolder(synthetic.write_run(episodes, tmp_path))
    assert choose_episodes(folder, 1)[0].key[2:4] == ("camera_fov", 2)
    assert choose_episodes(folder, 1, axis="base_pose", level=None)[0].level == 4
    assert choose_episodes(folder, 1, axis="base_pose", level=1)[0].success
    with pytest.raises(InputError, match="doesn't hold task 3"):
        choose_episodes(folder, 1, task=3)


def test_replay_takes_a_rigs_failure_before_a_success_and_knows_the_rig_by_name(tmp_path):
    rig = "rig lab: base_pose cm=1; control_rate hz=5"
    failed = {"outcome": "failure", "variant": rig}
    outcomes = {"nominal": 1, "base_pose": failed, "together": failed}
    episodes = [("p", "libero_goal", 0, axis, 0, 0, won) for axis, won in outcomes.items()]
    folder = RunFolder(synthetic.write_run(episodes, tmp_path))
    assert [row.axis for row in choose_episodes(folder, 3)] == ["together", "base_pose", "nominal"]
    assert [row.variant for row in choose_episodes(folder, 3, variant="lab")] == [rig] * 2


def test_an_episode_with_the_first_releases_rounding_repeats_bit_for_bit(monkeypatch):
    now = short()
    monkeypatch.setattr(f"{__name__}.begin_episode", lambda spec: Episode(spec, narrows=False))
    earlier = short()
    assert not np.array_equal(now[1].checkpoints, earlier[1].checkpoints)
    assert check(*now) == Finding("exact")
    assert check(*earlier) == Finding("exact", narrows=False)
