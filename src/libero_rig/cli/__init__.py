"""The `libero-rig` command. Commands parse, call and print, and import what they need when run."""

import importlib
import pkgutil
import sys

from libero_rig.cli import commands
from libero_rig.cli.app import app
from libero_rig.errors import RigError


def main() -> None:
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}")
    try:
        app(prog_name="libero-rig")
    except (RigError, OSError) as error:
        sys.exit(f"error: {error}")
