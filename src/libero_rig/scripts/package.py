"""Lays out the stand-in `libero` in the cache, with LIBERO's task files where stock has them."""

import ast
import json
import pickle
import shutil
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

from libero_rig._support.cache import cached_folder, ensure_folder
from libero_rig._support.text import digest_of
from libero_rig.suites import KNOWN_SUITES, SUITES
from libero_rig.tasks.bddl import task_file
from libero_rig.tasks.catalog import task_record
from libero_rig.tasks.sources import ensure_sources, more_folder

FOLDER = "stand-ins"
_OURS = Path(__file__).parents[1]
_STAND_IN = Path(__file__).with_name("stand_in")
# Modules of ours that the stand-in uses too.
_SHARED = (_OURS / "observation.py", _OURS / "policies/launcher/generators.py")


@cache
def ensure_package() -> Path:
    """Return the folder that goes first on a script's path. Each version of ours has its own."""
    files = {path.relative_to(_STAND_IN): path for path in sorted(_STAND_IN.rglob("*.py"))}
    files |= {Path("libero/_rig", path.name): path for path in _SHARED}
    texts = {name: path.read_bytes() for name, path in files.items()}
    name = digest_of(repr(texts).encode() + Path(__file__).read_bytes())

    def fill(folder: Path) -> None:
        for inside, text in texts.items():
            (folder / inside).parent.mkdir(parents=True, exist_ok=True)
            (folder / inside).write_bytes(text)
        _add_libero(folder / "libero/libero")
        # An older cache has to download LIBERO-90, which waits until a script wants it.
        for suite in KNOWN_SUITES if more_folder().is_dir() else SUITES:
            add_suite(folder, suite)

    return ensure_folder(cached_folder(FOLDER, name), fill)


def add_suite(root: Path, suite: str) -> None:
    """Put a suite's BDDL files and initial states in the package, if it lacks them."""

    def files() -> list[Path]:
        return [task_file(suite, task) for task in KNOWN_SUITES[suite].tasks]

    def copy_tasks(folder: Path) -> None:
        for bddl in files():
            shutil.copyfile(bddl, folder / bddl.name)

    def convert_starts(folder: Path) -> None:
        for bddl in files():
            name = f"{bddl.stem}.pruned_init"
            with np.load(bddl.parents[2] / "init_files" / suite / f"{name}.npz") as stored:
                _write_starts(folder / name, stored[stored.files[0]])

    ensure_folder(root / "libero/libero/bddl_files" / suite, copy_tasks)
    ensure_folder(root / "libero/libero/init_files" / suite, convert_starts)


def _add_libero(root: Path) -> None:
    theirs = ensure_sources() / "libero/libero"
    records = {name: [task_record(name, t) for t in s.tasks] for name, s in KNOWN_SUITES.items()}
    suites = {name: {each.name: each.instruction for each in own} for name, own in records.items()}
    orders = _literal(theirs / "benchmark/__init__.py", "task_orders")
    (root / "benchmark/tasks.json").write_text(json.dumps({"suites": suites, "orders": orders}))
    # LIBERO's own vector environments, which need these two only in rare cases.
    vector = (theirs / "envs/venv.py").read_text("utf-8")
    for line, name in (("import cloudpickle", "cloudpickle"), ("import gymnasium as gym", "gym")):
        vector = vector.replace(line, f"from libero._rig.lacking import {name}", 1)
    (root / "envs/venv.py").write_text(f"from __future__ import annotations\n{vector}", "utf-8")


def _write_starts(path: Path, starts: np.ndarray) -> None:
    """Write initial states as `torch.save` would, and beside that for NumPy alone."""
    np.save(f"{path}.npy", starts)
    # NumPy 2 reads the name that NumPy 1 needs.
    pickled = pickle.dumps(starts, protocol=2).replace(b"cnumpy._core.", b"cnumpy.core.", 1)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickled)
        archive.writestr("archive/version", "3\n")


def _literal(module: Path, name: str) -> object:
    """Return the constant that a module assigns to a name, without running the module."""
    statements = ast.parse(module.read_bytes()).body
    assignments = (node for node in statements if isinstance(node, ast.Assign))
    return ast.literal_eval(next(n.value for n in assignments if ast.unparse(n.targets[0]) == name))
