"""Installs the committed project as a new user would, and runs the main job each time.

    sudo python tools/check_install.py PYTHON...

For each Python it installs a wheel built here and a local git URL, and for the first also the wheel
beside `hf-libero`. Every case has a new environment and an empty cache, runs outside the checkout
as the user `nobody`, and finds the machine's GL libraries unreadable. Root is needed to arrange
those last two, in a mount namespace that ends with the check. `nobody` must be able to run each
Python. The `hf-libero` case downloads torch.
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
from pathlib import Path

ROOT = Path(__file__).parents[1]
GL_LIBRARY = re.compile(r"=> (\S*/lib(?:GL|EGL|OSMesa|OpenGL)\S*)")
CASES = ("wheel", "git", "hf-libero")
PASSED_ON = ("PATH", "PIP_", "SSL_", "REQUESTS_", "HTTP", "NO_PROXY")
# Every file of the other LIBERO and its robosuite.
THEIRS = (
    "find venv/lib/*/site-packages/libero venv/lib/*/site-packages/robosuite -type f "
    "! -name '*.pyc' | sort | xargs -d '\\n' cat | sha256sum"
)


def main_job() -> str:
    """The commands of `make demo`."""
    commands = re.findall(r"\$\(BIN\)/(libero-rig .*)", (ROOT / "Makefile").read_text())
    return " && ".join(f"venv/bin/{command}" for command in commands)


def hide_gl() -> None:
    listed = subprocess.check_output(["ldconfig", "--print-cache"], text=True)
    for library in set(map(os.path.realpath, GL_LIBRARY.findall(listed))):
        subprocess.run(["mount", "--bind", os.devnull, library], check=True)


def as_nobody(home: Path, script: str) -> str:
    nobody = pwd.getpwnam("nobody")
    home.mkdir(exist_ok=True)
    os.chown(home, nobody.pw_uid, nobody.pw_gid)
    passed = {name: os.environ[name] for name in os.environ if name.upper().startswith(PASSED_ON)}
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


def check(python: str, case: str, scratch: Path) -> None:
    (wheel,) = (scratch / "build").glob("*.whl")
    source = f"git+file://{scratch}/build/project" if case == "git" else wheel
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        home = Path(folder)
        version = as_nobody(home, f"{shlex.quote(python)} -m venv venv && venv/bin/python -V")
        as_nobody(home, "! venv/bin/python -c 'import ctypes; ctypes.CDLL(\"libGL.so.1\")'")
        if case == "hf-libero":
            as_nobody(home, "venv/bin/pip install hf-libero")
            before = as_nobody(home, THEIRS)
        as_nobody(home, f"venv/bin/pip install {source} && venv/bin/pip check")
        began = time.monotonic()
        printed = as_nobody(home, main_job())
        seconds = time.monotonic() - began
        scored = re.search(r"([\d,]+) episodes scored", printed)
        if not (scored and (home / "runs" / "demo.html").stat().st_size):
            sys.exit(f"{printed}\nThe main job left no result.")
        if case == "hf-libero" and as_nobody(home, THEIRS) != before:
            sys.exit("The files of hf-libero were changed.")
        print(f"{version.strip()}, {case}: {scored[0]} in {seconds:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    parser.add_argument("--case", action="append", choices=CASES, help="only these")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if os.geteuid():
        sys.exit("This check changes user and hides libraries. Run it as root, or with sudo.")
    if not arguments.inside:
        os.execvp("unshare", ["unshare", "--mount", sys.executable, *sys.argv, "--inside"])
    hide_gl()
    with tempfile.TemporaryDirectory() as folder:
        scratch, first = Path(folder), arguments.pythons[0]
        scratch.chmod(0o755)
        subprocess.run(
            ["git", "-C", ROOT, "bundle", "create", "-q", scratch / "b", "HEAD"], check=True
        )
        build = f"{shlex.quote(first)} -m venv venv && venv/bin/pip wheel --no-deps ./project"
        as_nobody(scratch / "build", f"git clone ../b project && {build}")
        for python in arguments.pythons:
            for case in arguments.case or CASES[: None if python == first else -1]:
                check(python, case, scratch)


if __name__ == "__main__":
    main()
