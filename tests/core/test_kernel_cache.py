"""When a kernel is compiled again, and where it is kept."""

import importlib
import inspect
import shutil
from pathlib import Path

import numba
import pytest
from numba.core.dispatcher import Dispatcher

from libero_rig._support import cache, compiled
from libero_rig._support.compiled import PACKAGE, KernelCache, kernel, source_files
from libero_rig.render.software import culling, shading
from libero_rig.sim import stepping


def double(value):
    return 2 * value


def was_compiled():
    doubled = kernel(double)
    assert doubled(4) == 8
    return bool(doubled.stats.cache_misses)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.CACHE_VARIABLE, str(tmp_path / "cache"))
    return cache.cache_root()


def test_a_kernel_is_compiled_once_and_again_if_its_file_is_cut_short(root):
    assert [was_compiled(), was_compiled()] == [True, False]
    (stored,) = (root / "kernels").iterdir()
    stored.write_bytes(stored.read_bytes()[:-100])
    assert [was_compiled(), was_compiled()] == [True, False]


def test_the_users_numba_settings_neither_reach_a_kernel_nor_change(root, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    assert was_compiled() and numba.config.DISABLE_JIT == 1


@pytest.mark.parametrize(
    ("edited", "rebuilt"),
    [
        ("sim/algebra.py", {"advance", "rasterise", "shade"}),
        ("sim/controller.py", {"advance"}),
        ("render/software/lanes.py", {"rasterise", "shade"}),
        ("render/software/texturing.py", {"shade"}),
        ("sim/rig.py", set()),
        ("render/software/assets.py", set()),
        ("progress.py", set()),
    ],
)
def test_an_edit_renames_just_the_kernels_that_use_the_file(edited, rebuilt, monkeypatch):
    def names():
        kernels = stepping.advance, culling.rasterise, shading.shade
        return {KernelCache(k.py_func)._file_name((), k.targetctx.codegen()) for k in kernels}

    before, text = names(), compiled._text
    monkeypatch.setattr(compiled, "_text", lambda p: text(p) + "\n" * (p == PACKAGE / edited))
    assert {name.partition("-")[0] for name in names() - before} == rebuilt


def test_no_compiled_code_comes_from_a_file_that_is_not_watched():
    users = [
        p
        for p in PACKAGE.rglob("*.py")
        if "libero_rig._support.compiled import" in p.read_text("utf-8")
    ]
    assert len(users) > 10
    for path in users:
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        for value in vars(importlib.import_module(".".join(parts))).values():
            origin = value.py_func if isinstance(value, Dispatcher) else value
            if inspect.ismodule(origin) or isinstance(value, Dispatcher):
                file = Path(getattr(inspect.getmodule(origin), "__file__", "/"))
                assert not file.is_relative_to(PACKAGE) or file in source_files(path), (path, file)


def test_kernels_that_cant_be_kept_in_the_cache_are_kept_in_a_private_folder(tmp_path, monkeypatch):
    # Nobody, not even root, can make a folder inside a file.
    (tmp_path / "file").touch()
    for name in (cache.CACHE_VARIABLE, "XDG_CACHE_HOME", "HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "file"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert [was_compiled(), was_compiled()] == [True, False]
    (private,) = tmp_path.glob("libero-rig-*")
    private.chmod(0o777)
    assert [was_compiled(), was_compiled()] == [True, True]
    shutil.rmtree(private)
