"""`libero-rig faults`."""

from typing import Annotated

from typer import Argument

from libero_rig.cli import options
from libero_rig.cli.output import show


def faults(
    axes: Annotated[
        list[str] | None,
        Argument(metavar="[AXIS]...", help="Explain these faults, and their keys in a rig file."),
    ] = None,
    ladders: options.LaddersFile = None,
) -> None:
    """List every fault, with its size at each level.

    Examples:
        libero-rig faults
        libero-rig faults camera_delay
    """
    from libero_rig.faults import load_ladders
    from libero_rig.report.catalogue import fault_details, fault_list

    loaded = load_ladders(ladders)
    show("\n\n".join(fault_details(axis, loaded) for axis in axes) if axes else fault_list(loaded))
