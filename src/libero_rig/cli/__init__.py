"""The `libero-rig` command. Commands parse, call and print, and import what they need when run."""

import io
import sys
import tempfile
from collections.abc import Sequence

from typer import TyperException

from libero_rig._support.host import start_lightly
from libero_rig._support.text import one_line
from libero_rig.cli.app import app
from libero_rig.cli.output import tell
from libero_rig.cli.wording import with_options
from libero_rig.errors import RigError

ERROR_STATUS, USAGE_STATUS = 1, 2


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that the arguments name, by default the process's own, and exit."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words:
        # With no command, the faults follow the help. They load NumPy, so `--help` leaves them out.
        app(["--help"], prog_name="libero-rig", standalone_mode=False)
        print()
        words = ["faults"]
    # Units such as ° and ± must not crash a terminal that can't show them.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    start_lightly()
    try:
        sys.exit(app(words, prog_name="libero-rig", standalone_mode=False))
    except (RigError, OSError) as error:
        tell(f"error: {with_options(one_line(error, 2000), words[0])}{_keep_details(error)}")
        sys.exit(ERROR_STATUS)
    except TyperException as error:
        cause = one_line(error.format_message()).rstrip(".")
        tell(f"error: {cause}{'' if cause.endswith('?') else '.'} See --help.")
        sys.exit(USAGE_STATUS)


def _keep_details(error: Exception) -> str:
    """Write what the error has of the user's traceback or script's output, and say where it is."""
    if not (notes := getattr(error, "__notes__", None)):
        return ""
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", errors="replace", prefix="libero-rig-", suffix=".txt", delete=False
    ) as file:
        file.write("\n".join(notes))
    return f" Details are in {file.name}."
