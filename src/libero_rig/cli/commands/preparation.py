"""The commands that write what a run needs ahead of it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from libero_rig.cli import options
from libero_rig.cli.output import show, tell, writing_text
from libero_rig.errors import InputError, require_name
from libero_rig.suites import SUITES

POLICIES = Path(__file__).parents[2] / "policies"
# Each adapter, with the arguments that it needs.
ADAPTERS = {"nora": " --arg suite=SUITE", "molmoact": " --arg suite=SUITE", "cosmos": ""}


def launcher(
    model: Annotated[
        str | None,
        Argument(
            metavar="[MODEL]", help="Also write the code that loads nora, molmoact or cosmos."
        ),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")] = Path(),
) -> None:
    """Write a server for a policy that needs its own environment.

    The server is one Python file. The command prints how to start it, and how to reach it.

    Example:
        libero-rig launcher --out my_model
    """
    from libero_rig.policies.launcher import standalone

    files, target = {"rig_launcher.py": standalone().encode()}, "FILE.py:NAME"
    if model:
        adapter = f"rig_{require_name('adapter', model, ADAPTERS)}.py"
        files[adapter] = (POLICIES / "adapters" / f"{model}.py").read_bytes()
        target = f"{adapter}:Policy{ADAPTERS[model]}"
    for name, content in files.items():
        if (out / name).exists() and (out / name).read_bytes() != content:
            raise InputError(f"{out / name} exists and differs. Remove it, or give another --out.")
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (out / name).write_bytes(content)
    show(
        f"Wrote {' and '.join(str(out / name) for name in files)}. In the model's environment:",
        f"  python rig_launcher.py {target} --port 8000",
        "Then, here:",
        f"  libero-rig check {model or 'launcher'} --server http://127.0.0.1:8000",
    )


def manifest(
    out: Annotated[Path, Option(metavar="FILE", help="The JSON Lines file to write.")],
    ladders: options.LaddersFile = None,
) -> None:
    """Write the exact definition of each of the benchmark's episodes.

    Example:
        libero-rig manifest --out episodes.jsonl
    """
    from libero_rig.faults import load_ladders
    from libero_rig.manifest import VERSION, Manifest

    episodes = Manifest(load_ladders(ladders))
    with writing_text(out, [ladders] if ladders else []) as file:
        file.writelines(episodes.lines())
    tell(
        f"Wrote {len(episodes.keys()):,} episodes of manifest {VERSION} to {out}.\n"
        f"SHA-256: {episodes.digest()}"
    )


def prepare(
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    bddl: options.BddlFiles = None,
    archives: Annotated[
        Path | None,
        Option(metavar="DIR", help="Take LIBERO's archives from here, and download nothing."),
    ] = None,
) -> None:
    """Download and compile ahead, for machines with no network.

    Other commands do this by themselves, when they first need it.

    Example:
        libero-rig prepare --suite libero_goal
    """
    from libero_rig import render
    from libero_rig._support.builders import build_in_subprocesses
    from libero_rig._support.cache import CACHE_VARIABLE, cache_root
    from libero_rig.manifest import Manifest
    from libero_rig.scripts.package import ensure_package
    from libero_rig.tasks.scene import prepare_scenes
    from libero_rig.tasks.sources import ensure_more_assets, ensure_more_sources, ensure_sources
    from libero_rig.tasks.stock_facts import prepare_facts

    Manifest().check(options.selection(suites, tasks))
    if archives:
        ensure_sources(archives)
        if bddl or set(suites or ()) - set(SUITES):
            ensure_more_sources(archives)
            ensure_more_assets(archives)
    keys = Manifest().keys(options.selection(suites, tasks, starts=1, bddl=bddl))
    wanted = list(dict.fromkeys((key.suite, key.task) for key in keys))
    prepare_scenes(wanted)
    prepare_facts(wanted)
    ensure_package()
    render.prepare("cpu", wanted)
    # In a subprocess, because LLVM can't be interrupted.
    build_in_subprocesses("libero_rig.cli.warm_up", wanted, "Compiling for this CPU", most=1)
    show(
        f"{len(wanted)} tasks are ready in {cache_root()}. "
        f"Elsewhere, point {CACHE_VARIABLE} at this folder or at a copy of it."
    )
