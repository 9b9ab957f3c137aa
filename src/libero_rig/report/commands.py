"""The commands that add episodes to a view's run folders, from what each recorded of its own."""

import itertools
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from libero_rig._support.text import printable
from libero_rig.analysis.forecast import NextRun
from libero_rig.faults import load_ladders
from libero_rig.outcomes.stored import run_folders
from libero_rig.report.view import View
from libero_rig.run.folder import RunFolder
from libero_rig.suites import LEVELS, SUITES, suite_named

# What a folder doesn't know, or keeps secret.
BLANKS = ("POLICY", "URL", "VALUE", "FILE", "DIR", "COMMAND")


class Recipe(NamedTuple):
    """A command without its filters, and the folder and the suites that it is for."""

    words: list[str]
    folder: str
    suites: Sequence[str]

    def command(self, run: NextRun) -> str:
        """Return the command line that adds this folder's part of a run."""
        suites = [suite for suite in run.suites if suite in self.suites]
        is_whole = all(run.tasks == list(suite_named(suite).tasks) for suite in suites)
        options: dict[str, Sequence[object]] = {
            "--out": [self.folder],
            "--suite": suites,
            "--task": [] if is_whole else run.tasks,
            "--axis": run.axes,
            "--level": [] if run.levels == list(LEVELS) else run.levels,
            "--starts": [run.starts],
        }
        added = [word for name in options for value in options[name] for word in (name, str(value))]
        end = [*self.words, "--"].index("--")
        return printable(shlex.join(["libero-rig", *self.words[:end], *added, *self.words[end:]]))


def folders_of(view: View) -> list[RunFolder]:
    """Return the run folders of a view's policy or rig."""
    folders = run_folders(view.outcomes, view.policy)
    return [folder for folder in folders if not view.rig or view.rig in folder.variants()]


def recipes(view: View, folders: Sequence[RunFolder]) -> list[Recipe]:
    """Return a recipe for each folder, or one for DIR if there are none or they overlap."""
    found = []
    for folder in folders:
        selections = (session.selection for session in folder.sessions() if session.selection)
        asked = {suite for selection in selections for suite in selection.suites or SUITES}
        if suites := [suite for suite in view.suites if suite in asked]:
            words = _recorded(view, folder) or _guessed(view, folder)
            found.append(Recipe(words, str(folder.path), suites))
    if sorted(suite for recipe in found for suite in recipe.suites) == sorted(view.suites):
        return found
    return [Recipe(found[0].words if found else _guessed(view, None), "DIR", view.suites)]


def _recorded(view: View, folder: RunFolder) -> list[str]:
    for session in reversed(folder.sessions()):
        if isinstance(stored := session.notes.get("command"), list):
            words = list(map(str, stored))
            rig = Path(dict(itertools.pairwise(words)).get("--rig", "")).stem.replace(":", " ")
            if rig == (view.verdicts.evidence.rig or ""):
                return words
    return []


def _guessed(view: View, folder: RunFolder | None) -> list[str]:
    """The words for a table, or for a folder that `evaluate` or an earlier release wrote."""
    words, options = ["run", "POLICY"], dict[str, object]()
    if folder and (run := folder.provenance):
        if run.policy in ("baseline", "scripted", "witness"):
            words[1] = run.policy
        else:
            options["--name"] = run.policy
        options |= {"--seed": run.seed, "--max-seconds": run.max_seconds}
        options |= {"--renderer": run.renderer == "gl" and "gl"}
        options |= {"--collider": run.collider == "native" and "native"}
    options["--ladders"] = view.outcomes.ladders.digest != load_ladders().digest and "FILE"
    options["--rig"] = view.rig and "FILE"
    return words + [word for name, v in options.items() if v for word in (name, str(v))]
