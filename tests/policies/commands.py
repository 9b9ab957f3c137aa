import contextlib
import io

from libero_rig.cli.app import app


def command(*arguments, printed=None):
    """What the command prints. Its errors are raised."""
    with contextlib.redirect_stdout(printed or io.StringIO()) as out:
        app(list(map(str, arguments)), standalone_mode=False)
    return out.getvalue()
