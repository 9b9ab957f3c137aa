"""Each limit that the manual states, tried by a process whose memory and CPU time are capped."""

import os
import resource
import shutil
import subprocess
import zipfile
import zlib

import h5py
import pytest

from benchmarks import synthetic
from libero_rig._support.files import MAX_TEXT_LENGTH, MAX_TOML_DEPTH
from libero_rig.outcomes.builder import MAX_POLICIES
from libero_rig.outcomes.table_file import MAX_FILE_BYTES, MAX_LINE_LENGTH
from libero_rig.run.folder import RunFolder
from libero_rig.tasks.catalog import task_record
from libero_rig.tasks.scene import prepare_scenes
from tests.command_line import PROGRESS, argv
from tests.run.support import FORMAT_1, edit

pytestmark = pytest.mark.integration

MEMORY_BYTES = 2**30
CPU_S = 20
HEADER = "policy,suite,task,axis,level,start,success\n"
ROW = ",libero_goal,0,nominal,0,0,1\n"
TOML_READERS = {
    "rig": ["run", "scripted", "--out", "run", "--rig"],
    "ladders": ["manifest", "--out", "manifest.jsonl", "--ladders"],
    "profile": ["check", "--server", "127.0.0.1:1"],
}


@pytest.fixture
def capped(tmp_path):
    def run(*words, cpu_s=CPU_S):
        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
            resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s))

        # Each of BLAS's threads reserves memory.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        return subprocess.run(argv(*words), preexec_fn=cap, **options)

    return run


@pytest.fixture
def refusal(capped):
    def run(*words):
        done = capped(*words)
        (line,) = PROGRESS.sub("", done.stderr).splitlines()
        assert done.returncode == 1 and line.startswith("error: ") and len(line) < 600
        return line

    return run


def sparse(path, size, head=b""):
    path.write_bytes(head)
    os.truncate(path, size)
    return path


@pytest.mark.parametrize("reader", TOML_READERS)
def test_toml_too_large_or_too_deep(refusal, tmp_path, reader):
    path, half = tmp_path / "big.toml", MAX_TEXT_LENGTH // 2 - 10
    assert "over 64 KB" in refusal(*TOML_READERS[reader], sparse(path, 4 * MEMORY_BYTES))
    path.write_text("a" + ".a" * half + " = 1")
    assert f"over {MAX_TOML_DEPTH} parts" in refusal(*TOML_READERS[reader], path)
    path.write_text("a = " + "[" * half + "]" * half)
    assert "nested too deeply" in refusal(*TOML_READERS[reader], path)


def test_toml_at_both_limits_is_parsed(refusal, tmp_path):
    line = "k{:03}" + ".a" * (MAX_TOML_DEPTH - 1) + " = 1\n"
    count = MAX_TEXT_LENGTH // len(line.format(0))
    (tmp_path / "full.toml").write_text("".join(map(line.format, range(count))))
    assert "Unknown axis 'k000'" in refusal(*TOML_READERS["ladders"], "full.toml")


def test_tables_too_large(refusal, tmp_path):
    path = tmp_path / "big.csv"
    assert "over 2 GB" in refusal("report", sparse(path, MAX_FILE_BYTES + 1))
    endless = sparse(
        path, MAX_FILE_BYTES, (HEADER + ("a" + ROW.replace("1\n", "\n")) * 30).encode()
    )
    assert f"over {MAX_LINE_LENGTH:,} characters" in refusal("report", endless)
    assert f"over {MAX_LINE_LENGTH:,} characters" in refusal("report", "/dev/zero")
    path.write_text(HEADER + "".join(f"p{n}{ROW}" for n in range(MAX_POLICIES + 1)))
    assert f"over {MAX_POLICIES} policies" in refusal("report", path)


def test_the_most_policies_with_every_episode_are_reported(capped, tmp_path):
    rows = "".join(
        f"@,{','.join(map(str, row[1:]))}\n" for row in synthetic.rows(synthetic.study(policies=1))
    )
    with (tmp_path / "all.csv").open("w") as file:
        file.write(HEADER)
        file.writelines(rows.replace("@", f"p{n}") for n in range(MAX_POLICIES))
    done = capped("report", "all.csv", "--html", "all.html", cpu_s=120)
    assert done.returncode == 0 and done.stdout.count("107,000") >= MAX_POLICIES


def test_a_run_with_a_huge_header_or_trace(refusal, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    row = next(RunFolder(folder).rows())
    packer = zlib.compressobj()
    block = packer.compress(bytes(2**24)) + packer.flush(zlib.Z_FULL_FLUSH)
    bomb = block + block[2:] * 128
    edit(folder, "UPDATE traces SET actions = ?", bomb)
    episode = [
        f"--{name}={value}" for name, value in row.key._asdict().items() if name != "variant"
    ]
    assert "too many" in refusal("replay", folder, *episode, "--out", "video.mp4")
    sparse(folder / "run.json", 4 * MEMORY_BYTES)
    assert "is damaged" in refusal("report", folder)


def test_weights_that_unpack_to_too_much(refusal, tmp_path):
    with zipfile.ZipFile(tmp_path / "big.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("card.npy", bytes(65 * 2**20))
    assert "over 64 MB" in refusal("check", "baseline", "--arg", "weights=big.npz")


@pytest.mark.parametrize(
    ("steps", "state_size", "message"), [(10**9, 1, "1,000,000,000 rows"), (1, 10**9, "state")]
)
def test_a_recording_that_claims_too_much(refusal, tmp_path, steps, state_size, message):
    prepare_scenes([("libero_10", 5)])
    with h5py.File(tmp_path / "big.hdf5", "w") as file:
        file.create_dataset("data/demo_0/actions", (steps, 7), float, chunks=True)
        file.create_dataset("data/demo_0/states", (1, state_size), float, chunks=True)
        file["data"].attrs["bddl_file_name"] = task_record("libero_10", 5).name
    assert message in refusal("collect", "--replay", "big.hdf5", "--out", "demos")
