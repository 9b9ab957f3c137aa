"""Users' own fault classes, from Python files."""

import hashlib
import os
import sys
from pathlib import Path
from types import ModuleType

from libero_rig.errors import InputError, require_name
from libero_rig.faults.base import FAULTS, Fault

# Files to load in every process, separated as PATH is. Nothing that a run stores can name one.
PLUGINS_VARIABLE = "LIBERO_RIG_PLUGINS"
_PREFIX = "libero_rig_plugin_"


def load_plugin(path: Path) -> None:
    """Run the file once; each `Fault` that it defines becomes an axis."""
    import cloudpickle

    try:
        source = path.read_bytes()
        module = ModuleType(_PREFIX + hashlib.sha256(source).hexdigest()[:8])
        if sys.modules.setdefault(module.__name__, module) is not module:
            return
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[module.__name__]
            raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
        raise InputError(f"Can't load faults from {path} ({cause}). Mend that file.") from error
    # A worker on another machine doesn't have the file.
    cloudpickle.register_pickle_by_value(module)


def load_plugins_from_environment() -> None:
    for name in filter(None, os.environ.get(PLUGINS_VARIABLE, "").split(os.pathsep)):
        load_plugin(Path(name).expanduser())


def fault_class(axis: str) -> type[Fault]:
    try:
        return FAULTS[require_name("axis", axis, FAULTS)]
    except InputError as error:
        raise InputError(
            f"{error} If it is your own, name its file in {PLUGINS_VARIABLE}."
        ) from None


def plugin_digest(axis: str) -> str:
    """Of the file that defines an axis, or empty if no plug-in does."""
    module = FAULTS[axis].__module__
    return module.removeprefix(_PREFIX) if module.startswith(_PREFIX) else ""
