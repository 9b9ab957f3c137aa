"""`libero-rig prepare`."""

from libero_rig.cli import options
from libero_rig.cli.output import show


def prepare(suites: options.Suites = None, tasks: options.Tasks = None) -> None:
    """Fill the cache ahead, for machines with no network."""
    from libero_rig import make, render
    from libero_rig.cache import CACHE_VARIABLE, cache_root
    from libero_rig.manifest import Manifest
    from libero_rig.tasks.scene import prepare_scenes

    keys = Manifest().keys(options.selection(suites, tasks, starts=1))
    wanted = list(dict.fromkeys((key.suite, key.task) for key in keys))
    prepare_scenes(wanted)
    render.prepare("cpu", wanted)
    # Drawing a frame compiles the simulator and the renderer.
    dict(make(*wanted[0]).reset()[0])
    show(
        f"{len(wanted)} tasks are ready in {cache_root()}. "
        f"Elsewhere, point {CACHE_VARIABLE} at this folder or at a copy of it."
    )
