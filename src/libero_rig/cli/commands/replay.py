"""`libero-rig replay`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from libero_rig.cli import options
from libero_rig.cli.app import app
from libero_rig.errors import InputError, require_index, require_name
from libero_rig.suites import LEVELS, NOMINAL, STARTS, SUITES, TASKS


@app.command()
def replay(
    folder: options.Folder,
    suite: Annotated[str, Option(metavar="S")],
    task: Annotated[int, Option(metavar="N")],
    out: Annotated[Path, Option(metavar="FILE", help="The .mp4 or .gif to write.")],
    axis: Annotated[str, Option(metavar="A")] = NOMINAL,
    level: Annotated[int, Option(metavar="L")] = 0,
    start: Annotated[int, Option(metavar="K")] = 0,
    variant: Annotated[str, Option(metavar="NAME", help="A study's own condition.")] = "",
    twin: Annotated[bool, Option("--twin", help="Show the nominal episode beside it.")] = False,
    size: Annotated[int, Option(metavar="PIXELS", help="The side of each camera's image.")] = 256,
    renderer: Annotated[
        str | None, Option(metavar="NAME", help="cpu or gl. [default: the run's]")
    ] = None,
) -> None:
    """Make a video of a stored episode, without its policy."""
    from libero_rig.render import IMAGE_SIZES
    from libero_rig.run.export import replacing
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
    with replacing(out) as draft:
        replay(run, episode, draft, twin=twin, size=size, renderer=renderer)
    print(f"Wrote {out}.", file=sys.stderr)
