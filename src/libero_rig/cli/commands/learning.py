"""The commands that collect demonstrations and train on them."""

import importlib.util
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from libero_rig._support.progress import status
from libero_rig.cli import options
from libero_rig.cli.output import show
from libero_rig.errors import InputError, RigError
from libero_rig.suites import CAMERAS


def collect(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to make or to add to.")],
    format: Annotated[
        str, Option(metavar="NAME", help="hdf5 as LIBERO has it, or lerobot, or openpi.")
    ] = "hdf5",
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    tries: Annotated[
        int | None,
        Option(metavar="N", help="Episodes to try for a task. [default: 50, or those replayed]"),
    ] = None,
    replay: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Use your own HDF5 file, or a folder of them. Repeatable."),
    ] = None,
    axes: Annotated[
        list[str] | None,
        Option("--axis", metavar="A", help="Draw faults on this axis. Repeatable."),
    ] = None,
    level: Annotated[
        int | None, Option(metavar="L", help="Draw faults up to this level's size. [default: 3]")
    ] = None,
    aim: Annotated[
        Path | None, Option(metavar="RUN", help="Draw the faults that broke this run's policy.")
    ] = None,
    chance: Annotated[float, Option(metavar="P", help="How often each axis is faulty.")] = 0.5,
    ladders: options.LaddersFile = None,
    rig: options.RigFile = None,
    noise: Annotated[
        float, Option(metavar="X", help="Disturb the witness so that it shows recoveries; try 0.2.")
    ] = 0.0,
    scatter_cm: Annotated[
        float, Option("--scatter", metavar="CM", help="Move each start's scene by up to this much.")
    ] = 0.0,
    image_size: Annotated[
        int | None, Option(metavar="PIXELS", help="A frame's side. [default: 128 in HDF5, or 256]")
    ] = None,
    every: Annotated[int, Option(metavar="N", help="Store every Nth observation.")] = 1,
    seed: Annotated[int, Option(metavar="N", help="Decides the starts, rigs and noise.")] = 0,
    workers: options.Workers = None,
) -> None:
    """Record demonstrations to train on. Repeat the command to resume."""
    from libero_rig.learning.choice import choose
    from libero_rig.learning.collect import Recipe, collect, folder_class
    from libero_rig.learning.recordings import find_recordings
    from libero_rig.learning.rigs import AimedRigs

    folder = folder_class(format)(out)
    image_size = folder.usual_image_size if image_size is None else image_size
    recordings = find_recordings(replay) if replay else {}
    chosen, rigs = choose(
        suites or (), tasks or (), recordings, axes or (), level, chance, ladders, rig, aim
    )
    recipe = Recipe(image_size, every, noise, scatter_cm, seed, rigs, recordings)
    if isinstance(rigs, AimedRigs):
        show(f"Aiming at {'; '.join(map(str, rigs.targets))}.")
    tallies = collect(folder, chosen, recipe, tries, workers)
    kept, tried = sum(t.kept for t in tallies.values()), sum(t.tried for t in tallies.values())
    show(f"{kept:,} of {tried:,} tries succeeded, and are in {out}.")
    if empty := [f"{suite} {task}" for (suite, task), tally in tallies.items() if not tally.kept]:
        raise RigError(f"No try succeeded on {', '.join(empty)}. Try more, or on milder rigs.")


def train(
    demos: Annotated[
        list[Path], Argument(metavar="DEMOS...", help="Folders or files that collect wrote.")
    ],
    out: Annotated[Path, Option(metavar="FILE.npz", help="Where to put the weights.")],
    steps: Annotated[int, Option(metavar="N", help="Batches of 256 to learn from.")] = 20_000,
    cameras: Annotated[bool, Option(help="Without them, it has only the arm's state.")] = True,
    no_state: Annotated[bool, Option("--no-state", help="Leave out the arm's state.")] = False,
    absolute: Annotated[
        bool, Option("--absolute", help="Command world poses in place of deltas.")
    ] = False,
    seed: Annotated[int, Option(metavar="N", help="Decides the first weights and batches.")] = 0,
    device: Annotated[
        str | None, Option(metavar="NAME", help="torch's name. [default: cuda if any, else cpu]")
    ] = None,
) -> None:
    """Train a small policy for `baseline --arg weights=FILE.npz`. Repeat the command to resume."""
    if no_state and not cameras:
        raise InputError("A policy needs an input. Leave out --no-cameras or --no-state.")
    if not importlib.util.find_spec("torch"):
        raise RigError("Training needs torch. Run `pip install 'libero-rig[train]'`.")
    _require_free(out)
    with status("Loading torch and the demonstrations"):
        from libero_rig.learning.samples import load_samples
        from libero_rig.learning.train import Schedule, choose_device, train

        schedule, chosen = Schedule(steps, seed), choose_device(device)
        seen = CAMERAS if cameras else ()
        samples = load_samples(demos, seen, reads_state=not no_state, absolute=absolute)
    train(samples, schedule, chosen, out)
    show(f"Run it with: libero-rig run baseline --arg weights={out} --out DIR")


def _require_free(out: Path) -> None:
    """Found out before the hour of training, not after it."""
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or give another --out.")
    out.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out.parent).close()
