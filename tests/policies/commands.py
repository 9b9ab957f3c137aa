import contextlib
import io

import libero_rig.cli.commands.check
import libero_rig.cli.commands.launcher
import libero_rig.cli.commands.preflight  # noqa: F401
from libero_rig.cli.app import app


def command(*arguments, printed=None):
    """What the command prints. Its errors are raised."""
    with contextlib.redirect_stdout(printed or io.StringIO()) as out:
        app(list(map(str, arguments)), standalone_mode=False)
    return out.getvalue()
