"""Installs the committed project as a new user would, and runs the main job each time.

    sudo python tools/check_install.py OLDEST_PYTHON NEWEST_PYTHON

Four cases pair each Python with a wheel and a git URL, and with the oldest and the newest Numba. A
fifth installs beside `hf-libero`, which downloads torch. Every case has a new environment and an
empty cache, runs outside the checkout as the user `nobody`, and finds the machine's GL libraries
unreadable. Root is needed to arrange those last two, in a mount namespace that ends with the check.
`nobody` must be able to run each Python. All cases must compute the same states and frames.
"""

import argparse
import os
import pwd
import re
import shlex
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
GL_LIBRARY = re.compile(r"=> (\S*/lib(?:GL|EGL|OSMesa|OpenGL)\S*)")
PASSED_ON = ("PATH", "PIP_", "SSL_", "REQUESTS_", "HTTP", "NO_PROXY")
# Every file of the other LIBERO and its robosuite.
THEIRS = (
    "find venv/lib/*/site-packages/libero venv/lib/*/site-packages/robosuite -type f "
    "! -name '*.pyc' | sort | xargs -d '\\n' cat | sha256sum"
)
OTHER_COMMANDS = """
libero-rig replay runs/demo --twin --image-size 64 --out failure.mp4
libero-rig verify runs/demo
libero-rig exec --out runs/script --task 0 --starts 1 --axis camera_position --level 5 -- \\
    python ../build/project/tests/scoring/stock_script.py --trials 1 --max-steps {max_steps}
"""
# Prints one digest of the state and the observation under each axis, and a rig of many faults.
FIXED_EPISODES = """
import hashlib, numpy, libero_rig
from libero_rig.faults import load_ladders

digest = hashlib.sha256()
conditions = [{"axis": axis, "level": 5} for axis in load_ladders().scored_axes]
for faults in [*conditions, {"rig": "../build/project/examples/rigs/low_cost.toml"}]:
    env = libero_rig.make("libero_spatial", task=0, depth=True, **faults)
    env.reset(options={"start": 0})
    for _ in range(40):
        observation, *_ = env.step([0.3, 0.4, -0.6, 0.1, 0, -0.1, 1])
    digest.update(env.unwrapped.data.qpos.tobytes() + env.unwrapped.data.qvel.tobytes())
    for key in sorted(observation):
        values = numpy.asarray(observation[key])
        # These pass through NumPy's BLAS, whose last bit depends on its release and the CPU.
        if key.endswith("extrinsics") or faults.get("axis") == "proprio_noise" and values.ndim == 1:
            values = values.round(12) + 0.0
        digest.update(values.tobytes())
print(digest.hexdigest()[:16])
"""


@dataclass(frozen=True)
class Case:
    newest_python: bool = False
    from_git: bool = False
    # A pattern for the dependencies that are held at their lower bounds.
    oldest: str = ""
    beside_hf_libero: bool = False


CASES = {
    "oldest": Case(oldest=".*"),
    "git": Case(from_git=True),
    "newest": Case(newest_python=True),
    # The oldest releases of the others have no wheels for the newest Python.
    "oldest-numba": Case(newest_python=True, from_git=True, oldest="numba|llvmlite"),
    "hf-libero": Case(beside_hf_libero=True),
}


def main_job(small: bool) -> str:
    """Return the commands of `make demo`, on one of its ten tasks if `small`."""
    commands = "\n".join(re.findall(r"\$\(BIN\)/(libero-rig .*)", (ROOT / "Makefile").read_text()))
    return re.sub(r"--episodes \d+", "--task 0 --episodes 23", commands) if small else commands


def lower_bounds(pattern: str) -> list[str]:
    """Return requirements for the oldest allowed release of each dependency that matches."""
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    bounds = re.findall(r"^([\w-]+)>=([\d.]+)", "\n".join(dependencies), re.MULTILINE)
    return [f"{name}=={version}" for name, version in bounds if re.fullmatch(pattern, name)]


def hide_gl() -> None:
    listed = subprocess.check_output(["ldconfig", "--print-cache"], text=True)
    for library in set(map(os.path.realpath, GL_LIBRARY.findall(listed))):
        subprocess.run(["mount", "--bind", os.devnull, library], check=True)


def as_nobody(home: Path, script: str) -> str:
    nobody = pwd.getpwnam("nobody")
    home.mkdir(exist_ok=True)
    os.chown(home, nobody.pw_uid, nobody.pw_gid)
    passed = {name: os.environ[name] for name in os.environ if name.upper().startswith(PASSED_ON)}
    passed["PATH"] = f"{home}/venv/bin:{passed['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=home,
        env=passed | {"HOME": str(home), "LANG": "C.UTF-8"},
        user=nobody.pw_uid,
        group=nobody.pw_gid,
        extra_groups=[],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nFailed: {script}")
    return done.stdout


def check(name: str, pythons: list[str], small: bool, scratch: Path) -> str:
    """Install and run one case, and return the digest of its fixed episodes."""
    case = CASES[name]
    (wheel,) = (scratch / "build").glob("*.whl")
    source = f"git+file://{scratch}/build/project" if case.from_git else str(wheel)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        home = Path(folder)
        as_nobody(home, shlex.join([pythons[case.newest_python], "-m", "venv", "venv"]))
        as_nobody(home, "! python -c 'import ctypes; ctypes.CDLL(\"libGL.so.1\")'")
        if case.beside_hf_libero:
            as_nobody(home, "pip install hf-libero")
            before = as_nobody(home, THEIRS)
        as_nobody(home, shlex.join(["pip", "install", source, *lower_bounds(case.oldest)]))
        versions = as_nobody(home, "pip check -q; python -V; pip freeze | grep -E '^num(ba|py)='")
        began = time.monotonic()
        printed = as_nobody(home, main_job(small))
        seconds = time.monotonic() - began
        scored = re.search(r"([\d,]+) episodes scored", printed)
        if not (scored and (home / "runs" / "demo.html").stat().st_size):
            sys.exit(f"{printed}\nThe main job left no result.")
        as_nobody(home, OTHER_COMMANDS)
        digest = as_nobody(home, shlex.join(["python", "-c", FIXED_EPISODES])).strip()
        if case.beside_hf_libero and as_nobody(home, THEIRS) != before:
            sys.exit("The files of hf-libero were changed.")
    tools = ", ".join(versions.splitlines())
    print(f"{name} ({tools}): {scored[0]} in {seconds:.0f} s; digest {digest}", flush=True)
    return digest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pythons", nargs=2, metavar="PYTHON", help="the oldest and the newest")
    parser.add_argument("--case", action="append", choices=CASES, help="only these")
    parser.add_argument("--small", action="store_true", help="run a tenth of the demo")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if os.geteuid():
        sys.exit("This check changes user and hides libraries. Run it as root, or with sudo.")
    if not arguments.inside:
        os.execvp("unshare", ["unshare", "--mount", sys.executable, *sys.argv, "--inside"])
    hide_gl()
    with tempfile.TemporaryDirectory() as folder:
        scratch, pythons = Path(folder), arguments.pythons
        scratch.chmod(0o755)
        subprocess.run(
            ["git", "-C", ROOT, "bundle", "create", "-q", scratch / "b", "HEAD"], check=True
        )
        build = f"{shlex.quote(pythons[0])} -m venv venv && pip wheel --no-deps ./project"
        as_nobody(scratch / "build", f"git clone ../b project && {build}")
        names = arguments.case or CASES
        if len({check(name, pythons, arguments.small, scratch) for name in names}) > 1:
            sys.exit("The cases differ in their states or frames.")


if __name__ == "__main__":
    main()
