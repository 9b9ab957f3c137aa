"""The `libero-rig` command. Commands parse, call and print, and import what they need when run."""

import importlib
import io
import pkgutil
import sys

from libero_rig.cli import commands
from libero_rig.cli.app import app
from libero_rig.errors import RigError
from libero_rig.gl_context import defer_mujocos_context


def main() -> None:
    # Units such as ° and ± must not crash a terminal that can't show them.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    defer_mujocos_context()
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}")
    try:
        app(prog_name="libero-rig")
    except (RigError, OSError) as error:
        sys.exit(f"error: {error}")
