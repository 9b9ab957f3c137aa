"""Reading a TOML file with a table for each fault: a rig file, or ladders."""

import tomllib
from pathlib import Path
from typing import Any

from libero_rig.errors import InputError
from libero_rig.faults.plugins import fault_class, load_plugin

MAX_FILE_BYTES = 64 * 1024


def read_tables(path: Path, example: str) -> dict[str, dict[str, Any]]:
    """Each axis's table, with keys in lower case. Files listed as `plugins` are loaded first."""
    hint = f"It should be TOML in UTF-8, with tables such as [control_rate] and then {example}."
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES // 1024} KB")
        tables = _lowered(tomllib.loads(content.decode("utf-8-sig")))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Can't read {path}: {error}. {hint}") from error
    plugins = tables.pop("plugins", [])
    for plugin in plugins if isinstance(plugins, list) else [plugins]:
        load_plugin(path.parent / Path(str(plugin)).expanduser())
    if not tables:
        raise InputError(f"{path} names no fault. {hint}")
    for axis, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(f"In {path}, {axis!r} is not a fault's table. {hint}")
        fault_class(axis)
    return tables


def _lowered(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {k.lower(): _lowered(v) if isinstance(v, dict) else v for k, v in table.items()}
    if len(lowered) < len(table):
        raise ValueError("a name stands twice, in different letter case")
    return lowered
