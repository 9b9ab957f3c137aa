"""A run folder's `run.json`, which says what all of its episodes share."""

import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from libero_rig._support.claim import publish
from libero_rig._support.files import write_whole
from libero_rig._support.plain import as_plain, readable_json, short_digest
from libero_rig._support.text import one_line
from libero_rig.errors import InputError
from libero_rig.faults.ladders import LadderTable
from libero_rig.spec import COLLIDERS, LATER_SETTINGS
from libero_rig.suites import KNOWN_SUITES, SUITES, is_suite

FORMAT = 2
# Settings that a folder may lack, with the value that it then has.
OPTIONAL_SETTINGS: dict[str, Any] = {"plugins": {}, **LATER_SETTINGS}
HEADER_FILE = "run.json"
KIND = "libero-rig run"
MAX_HEADER_BYTES = 2**20


class Provenance(msgspec.Struct, frozen=True):
    """What all of a folder's episodes share. Runs that differ in any of it are never mixed."""

    policy: str
    identity: dict[str, Any]
    privileged: bool
    manifest_version: int
    ladders: LadderTable
    manifest_digest: str
    # Simulated seconds for an episode of each of the benchmark's suites.
    budget_s: dict[str, float]
    # The fields of `Settings`.
    settings: dict[str, Any]
    # With the task and the start, it decides what a policy samples.
    seed: int = 0

    @property
    def renderer(self) -> str:
        """The name of the renderer that drew the frames."""
        return self.settings.get("renderer", "")

    @property
    def collider(self) -> str:
        """The name of the collision test that the physics ran with."""
        return self.settings.get("collider", COLLIDERS[0])

    @property
    def max_seconds(self) -> float | None:
        """The time limit that replaced each suite's own, if any."""
        return self.settings.get("max_seconds")

    def time_limit_s(self, suite: str) -> float | None:
        """Return the simulated time that the run gave this suite's episodes, if that is known."""
        if is_suite(suite) and suite not in SUITES:
            return self.max_seconds or KNOWN_SUITES[suite].time_limit_s
        return self.budget_s.get(suite)

    def difference_from(self, other: "Provenance", *ignored: str) -> str | None:
        """Name the first difference outside the ignored fields: "renderer is 'cpu', not 'gl'"."""
        ours, theirs = (as_plain(p) | dict.fromkeys(ignored) for p in (self, other))
        for plain in (ours, theirs):
            plain["settings"] = OPTIONAL_SETTINGS | plain["settings"]
        for field in self.__struct_fields__:
            for difference in differences(_SPOKEN.get(field, field), ours[field], theirs[field]):
                return difference
        return None

    @property
    def settings_digest(self) -> str:
        """A digest of the settings, apart from those that have their own column in an export."""
        settings = as_plain(self.settings)
        defaults = {key for key, value in OPTIONAL_SETTINGS.items() if settings.get(key) == value}
        return short_digest(
            {key: settings[key] for key in settings.keys() - defaults - {"renderer", "max_seconds"}}
        )


class Header(NamedTuple):
    """What a `run.json` says."""

    format: int
    provenance: Provenance
    # Ties the shards to it. It covers only the keys that the file has, so a key that a later
    # release adds with a default doesn't change it.
    digest: str


class _Stamp(msgspec.Struct):
    """The part of the header that no later format may change."""

    kind: str
    format: int


class _Document(_Stamp):
    provenance: dict[str, Any]


def is_run_folder(path: Path | str) -> bool:
    """Return whether the folder has a header, sound or not."""
    return Path(path, HEADER_FILE).is_file()


def read_header(folder: Path) -> Header:
    """Return the folder's header. One that is absent, damaged or too new is refused."""
    if not is_run_folder(folder):
        problem = f"has no {HEADER_FILE}" if folder.is_dir() else "is not a folder"
        inner = min(folder.glob(f"*/{HEADER_FILE}"), default=None)
        example = f", such as {inner.parent}" if inner else ""
        raise InputError(f"{folder} {problem}. Name a folder that `libero-rig run` wrote{example}.")
    path = folder / HEADER_FILE
    with path.open("rb") as file:
        text = file.read(MAX_HEADER_BYTES)
    try:
        stamp = msgspec.json.decode(text, type=_Stamp)
        if stamp.kind != KIND:
            raise msgspec.DecodeError(f"its kind isn't {KIND!r}")
        if stamp.format > FORMAT:
            raise InputError(
                f"{folder} has format {stamp.format}, and this libero-rig reads up to {FORMAT}. "
                "Upgrade libero-rig."
            )
        stored = msgspec.json.decode(text, type=_Document).provenance
        provenance = msgspec.convert(stored, Provenance)
        stated = {key: value for key, value in as_plain(provenance).items() if key in stored}
        return Header(stamp.format, provenance, short_digest(stated))
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is damaged or not libero-rig's ({error}). Restore it, or use another folder."
        ) from error


def write_header(folder: Path, provenance: Provenance | dict[str, Any], *, replace: bool) -> None:
    """Write a header of the present format. Without `replace`, one that exists stands."""
    # Keys keep their order, because that of the ladders is the manifest's.
    document = {"kind": KIND, "format": FORMAT, "provenance": provenance}
    (write_whole if replace else publish)(folder / HEADER_FILE, readable_json(document))


def upgrade_header(folder: Path) -> None:
    """Raise an earlier format's number, and keep the provenance and its digest as they are."""
    document = msgspec.json.decode((folder / HEADER_FILE).read_bytes(), type=_Document)
    if document.format < FORMAT:
        write_header(folder, document.provenance, replace=True)


_SPOKEN = {"policy": "policy name", "identity": "policy", "ladders": "ladder", "settings": ""}


def differences(name: str, ours: Any, theirs: Any) -> Iterator[str]:
    """Yield, in words, each place where two plain values of this name differ."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours | theirs:
            yield from differences(f"{name} {key}", ours.get(key), theirs.get(key))
    elif ours != theirs:
        yield one_line(f"{name} is {reprlib.repr(ours)}, not {reprlib.repr(theirs)}")
