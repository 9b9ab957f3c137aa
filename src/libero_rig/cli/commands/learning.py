"""The commands that collect demonstrations and train on them."""

import importlib.util
import shlex
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from libero_rig._support.progress import status
from libero_rig.cli import options
from libero_rig.cli.output import show, tell
from libero_rig.errors import InputError, RigError
from libero_rig.suites import CAMERAS

faults_option = partial(Option, rich_help_panel="Which faults")
data_option = partial(Option, rich_help_panel="What is recorded")


def collect(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to make or to add to.")],
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    tries: Annotated[
        int | None,
        options.episodes_option(
            metavar="N",
            help="Episodes to try for each task.  [default: 50, or as many as --replay has]",
        ),
    ] = None,
    replay: Annotated[
        list[Path] | None,
        options.episodes_option(
            metavar="PATH",
            help="Replay your own demonstrations, from an HDF5 file or a folder of them. "
            "Repeatable.",
        ),
    ] = None,
    axes: Annotated[
        list[str] | None,
        faults_option("--axis", metavar="NAME", help="Draw faults of this kind. Repeatable."),
    ] = None,
    level: Annotated[
        int | None,
        faults_option(
            "--max-level",
            "--level",
            metavar="N",
            help="Draw their sizes up to this severity, from 1 to 5.  [default: 3]",
        ),
    ] = None,
    aim: Annotated[
        Path | None,
        faults_option(metavar="SOURCE", help="Draw the faults that broke the policy of this run."),
    ] = None,
    chance: Annotated[
        float, faults_option(metavar="FRACTION", help="How often each kind of fault is drawn.")
    ] = 0.5,
    ladders: Annotated[
        Path | None,
        faults_option(metavar="FILE", help="A TOML file with your own size for each level."),
    ] = None,
    rig: Annotated[
        Path | None, faults_option(metavar="FILE", help="Draw the faults in this TOML file.")
    ] = None,
    noise: Annotated[
        float,
        options.episodes_option(
            metavar="SIZE",
            help="Disturb the expert's actions, so that it shows how to recover. Try 0.2.",
        ),
    ] = 0.0,
    scatter_cm: Annotated[
        float,
        options.episodes_option(
            "--scatter",
            metavar="CM",
            help="Move the objects of each initial state together, by up to this much.",
        ),
    ] = 0.0,
    format: Annotated[
        str,
        data_option(
            metavar="hdf5|lerobot|openpi",
            help="LIBERO's own layout, or a data set for lerobot or openpi.",
        ),
    ] = "hdf5",
    image_size: Annotated[
        int | None,
        data_option(
            metavar="PIXELS",
            help="The side of each camera's image.  [default: 128 in hdf5, or else 256]",
        ),
    ] = None,
    every: Annotated[int, data_option(metavar="N", help="Store only every Nth observation.")] = 1,
    seed: Annotated[
        int, Option(metavar="N", help="Seeds the initial states, faults and noise.")
    ] = 0,
    workers: options.Workers = None,
) -> None:
    """Record demonstrations, with faults or without.

    A scripted expert performs each task from new initial states, and its successes are kept. Stop
    it at any time, and repeat the command to resume.

    Examples:
        libero-rig collect --out demos --suite libero_object --axis camera_position
        libero-rig collect --out practice --aim runs/first
    """
    from libero_rig.learning.choice import choose
    from libero_rig.learning.collect import DemoRecipe, collect, folder_class
    from libero_rig.learning.recordings import find_recordings
    from libero_rig.learning.rigs import AimedRigs

    folder = folder_class(format)(out)
    image_size = folder.usual_image_size if image_size is None else image_size
    recordings = find_recordings(replay) if replay else {}
    chosen, rigs = choose(
        suites or (), tasks or (), recordings, axes or (), level, chance, ladders, rig, aim
    )
    recipe = DemoRecipe(image_size, every, noise, scatter_cm, seed, rigs, recordings)
    if isinstance(rigs, AimedRigs):
        show(f"Aiming at {'; '.join(map(str, rigs.targets))}.")
    elif (level or ladders) and not (axes or rig):
        tell("No --axis is given, so every demonstration is on the nominal rig.")
    tallies = collect(folder, chosen, recipe, tries, workers)
    kept, tried = sum(t.kept for t in tallies.values()), sum(t.tried for t in tallies.values())
    show(f"{kept:,} of {tried:,} tries succeeded, and are in {out}.")
    if empty := [f"{suite} {task}" for (suite, task), tally in tallies.items() if not tally.kept]:
        raise RigError(f"No try succeeded on {', '.join(empty)}. Try more, or on milder rigs.")


def train(
    demos: Annotated[
        list[Path],
        Argument(
            metavar="DEMOS...", help="HDF5 files, or their folders, from `libero-rig collect`."
        ),
    ],
    out: Annotated[Path, Option(metavar="FILE.npz", help="The file of weights to write.")],
    steps: Annotated[int, Option(metavar="N", help="Batches of 256 to learn from.")] = 20_000,
    cameras: Annotated[bool, Option(help="Whether the policy sees the images.")] = True,
    state: Annotated[bool, Option(help="Whether it is told the arm's state.")] = True,
    absolute: Annotated[
        bool, Option("--absolute", help="Command poses, and not changes of pose.")
    ] = False,
    seed: Annotated[int, Option(metavar="N", help="Seeds the first weights and the batches.")] = 0,
    device: Annotated[
        str | None, Option(metavar="NAME", help="The torch device.  [default: cuda, or else cpu]")
    ] = None,
) -> None:
    """Train the built-in policy, baseline, on demonstrations.

    It needs torch. Stop it at any time, and repeat the command to resume.

    Examples:
        libero-rig train demos --out mine.npz
        libero-rig run baseline --arg weights=mine.npz --out runs/mine --starts 2
    """
    if not (state or cameras):
        raise InputError("A policy needs an input. Leave out --no-cameras or --no-state.")
    if not importlib.util.find_spec("torch"):
        raise RigError("Training needs torch. Run `pip install 'libero-rig[train]'`.")
    _require_free(out)
    with status("Loading torch and the demonstrations"):
        from libero_rig.learning.samples import load_samples
        from libero_rig.learning.train import Schedule, choose_device, train

        schedule, chosen = Schedule(steps, seed), choose_device(device)
        seen = CAMERAS if cameras else ()
        samples = load_samples(demos, seen, reads_state=state, absolute=absolute)
    train(samples, schedule, chosen, out)
    show(f"Run it with: libero-rig run baseline --arg weights={shlex.quote(str(out))} --out DIR")


def _require_free(out: Path) -> None:
    """Refuse a place that can't take the weights before the training, and not after it."""
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or give another --out.")
    out.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out.parent).close()
