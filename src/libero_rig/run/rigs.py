"""How the episodes of a user's rig are named in a run folder."""

from collections.abc import Iterable, Iterator

from libero_rig.faults.rigfile import RigFile
from libero_rig.manifest import Key
from libero_rig.run.records import EpisodeId

# A rig's variant is this, its name, a colon and its faults, so an edited file is another rig.
PREFIX = "rig "
# The `axis` of an episode with all the faults. One with a fault alone has that fault's.
TOGETHER = "together"


def rig_episodes(rig: RigFile, nominal: Iterable[Key]) -> Iterator[EpisodeId]:
    """For each start: the nominal rig, all the faults, and each alone if there are several."""
    variant = f"{PREFIX}{rig.name.replace(':', ' ')}: {'; '.join(map(str, rig.faults))}"
    alone = [fault.axis for fault in rig.faults if len(rig.faults) > 1]
    for key in nominal:
        yield EpisodeId("", *key)
        for axis in (TOGETHER, *alone):
            yield EpisodeId(variant, *key._replace(axis=axis))


def part_for(rig: RigFile, axis: str) -> RigFile:
    return RigFile(rig.name, tuple(f for f in rig.faults if axis in (TOGETHER, f.axis)))


def describe(variant: str) -> tuple[str, dict[str, str]]:
    """A rig's name, and each of its faults in words by axis."""
    name, _, faults = variant.removeprefix(PREFIX).partition(": ")
    return name, {fault.partition(" ")[0]: fault for fault in faults.split("; ")}
