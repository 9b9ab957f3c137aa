"""The subprocesses that fill the cache. They end with the process that started them."""

import contextlib
import itertools
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from libero_rig._support.cache import cache_root
from libero_rig._support.host import CACHE_VARIABLE, usable_cores
from libero_rig._support.progress import status
from libero_rig._support.text import one_line
from libero_rig.errors import RigError

# Each holds a whole compiled scene, up to 2 GB with MuJoCo's own asset cache.
MAX_BUILDERS = 4
# The exit status of a builder whose last line is already a message for the user.
EXPLAINED_STATUS = 78
# Exported for other programs, these would break LIBERO or change what it computes.
FOREIGN_VARIABLES = ("NUMBA_DISABLE_JIT", "PYTHONINSPECT", "PYTHONOPTIMIZE", "PYTHONWARNINGS")
_START = (
    "import sys; home = sys.argv.pop(1); sys.path[:0] = {home} - set(sys.path); "
    "from libero_rig._support.builders import main; main()"
)


class BuilderError(Exception):
    """A subprocess failed. The message is all that it printed."""


def run_modules(commands: Sequence[Sequence[str]], environment: Mapping[str, str]) -> None:
    """Run `python -m` on each command at once, in silence, and raise if one fails."""
    kept = {name: value for name, value in environment.items() if name not in FOREIGN_VARIABLES}
    kept |= {"MUJOCO_GL": "disable", CACHE_VARIABLE: str(cache_root())}
    with contextlib.ExitStack() as stack:
        for process, log in [stack.enter_context(_started(words, kept)) for words in commands]:
            if exit_status := process.wait():
                log.seek(0)
                printed = log.read().decode(errors="replace").strip()
                if exit_status == EXPLAINED_STATUS:
                    raise RigError(printed.splitlines()[-1])
                if exit_status < 0:
                    printed = signal.strsignal(-exit_status) or printed
                raise BuilderError(printed or f"exit status {exit_status}")


def build_in_subprocesses(
    module: str, items: Sequence[tuple[Any, ...]], doing: str, most: int = MAX_BUILDERS
) -> None:
    """Share `items` between runs of `module`, which keeps a build's memory out of the caller."""
    builders = min(usable_cores(), most, len(items))
    # Neighbouring tasks stay together: they share assets, which MuJoCo then reads once.
    cuts = [len(items) * index // builders for index in range(builders + 1)]
    shares = [json.dumps(items[a:b], default=int) for a, b in itertools.pairwise(cuts)]
    try:
        with status(f"{doing}, once"):
            run_modules([[module, share] for share in shares], os.environ)
    except BuilderError as error:
        cause = one_line(str(error).splitlines()[-1]).rstrip(".")
        raise RigError(
            f"{doing} failed: {cause}. Check the free memory and the free space in the cache, "
            "and try again."
        ) from error


def requested_items() -> list[list[Any]]:
    """Return the items that `build_in_subprocesses` gave to this process."""
    return json.loads(sys.argv[1])


@contextlib.contextmanager
def _started(
    command: Sequence[str], environment: Mapping[str, str]
) -> Iterator[tuple[subprocess.Popen[bytes], IO[bytes]]]:
    # -P keeps the user's working folder, and any LIBERO checkout in it, off the path.
    words = [sys.executable, "-P", "-u", "-c", _START, str(Path(__file__).parents[2]), *command]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, process_group=0
        ) as process,
    ):
        try:
            yield process, log
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def main() -> None:
    """Run the module that the arguments name. This is the subprocess's side."""

    def end_with_parent() -> None:
        # Nothing is ever written, so this returns only when the parent is gone.
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
    except RigError as error:
        print(f"\n{error}")
        sys.exit(EXPLAINED_STATUS)
