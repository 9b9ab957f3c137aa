"""`libero-rig replay`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from libero_rig.cli import options
from libero_rig.cli.output import tell, writing
from libero_rig.errors import InputError, require_index, require_name
from libero_rig.suites import LEVELS, NOMINAL, STARTS, SUITES, TASKS


def replay(
    folder: options.Folder,
    suite: Annotated[str, Option(metavar="S", help="The episode's suite.")],
    task: Annotated[int, Option(metavar="N", help="Its task, 0 to 9.")],
    out: Annotated[Path, Option(metavar="FILE", help="The .mp4 or .gif to write.")],
    axis: Annotated[str, Option(metavar="A", help="Its axis.")] = NOMINAL,
    level: Annotated[int, Option(metavar="L", help="Its level.")] = 0,
    start: Annotated[int, Option(metavar="K", help="Its start, 0 to 49.")] = 0,
    variant: Annotated[str, Option(metavar="NAME", help="A study's own condition.")] = "",
    twin: Annotated[bool, Option("--twin", help="Show the nominal episode beside it.")] = False,
    size: Annotated[int, Option(metavar="PIXELS", help="The side of each camera's image.")] = 256,
    renderer: Annotated[
        str | None, Option(metavar="NAME", help="cpu or gl. [default: the run's]")
    ] = None,
) -> None:
    """Make a video of a stored episode, without its policy."""
    from libero_rig.render import IMAGE_SIZES
    from libero_rig.run.folder import RunFolder
    from libero_rig.run.records import EpisodeId
    from libero_rig.run.replay import replay

    run = RunFolder(folder)
    require_name("suite", suite, SUITES)
    require_index("task", task, TASKS)
    require_index("level", level, range(LEVELS.stop))
    require_index("start", start, STARTS)
    require_index("image size", size, IMAGE_SIZES)
    if not variant:
        require_name("axis", axis, (NOMINAL, *run.provenance.ladders))
        if (axis == NOMINAL) != (level == 0):
            raise InputError("Give both --axis and --level, or neither for the nominal episode.")
    episode = EpisodeId(variant, suite, task, axis, level, start)
    with writing(out) as draft:
        replay(run, episode, draft, twin=twin, size=size, renderer=renderer)
    tell(f"Wrote {out}.")
