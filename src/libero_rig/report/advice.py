"""What to do next: the run that would settle an open verdict, or where to look for a slip."""

from contextlib import suppress

import numpy as np

from libero_rig._support.text import listing
from libero_rig.analysis.forecast import EVEN, NextRun
from libero_rig.analysis.verdicts import UNKNOWN
from libero_rig.conditions import TOGETHER
from libero_rig.errors import InputError
from libero_rig.outcomes import State
from libero_rig.report import words
from libero_rig.report.commands import BLANKS, folders_of, recipes
from libero_rig.report.view import View
from libero_rig.spec import EpisodeKey
from libero_rig.studies.symptoms import symptoms
from libero_rig.suites import KNOWN_SUITES, NOMINAL, SUITES

FAILURES_READ = 20
UNSEEN_CAUSES = (
    "The images may be flipped or ordered unlike the training data; `libero-rig check` saves them.",
    "The state may be laid out otherwise: a negated quaternion, or the hand's pose for the grip's.",
    "It may be another checkpoint, have other action statistics, or run more steps per query.",
)
BENCHMARK_TASKS = sum(len(KNOWN_SUITES[suite].tasks) for suite in SUITES)


class Advice:
    """The next steps for one view."""

    def __init__(self, view: View) -> None:
        self.view, self.folders = view, folders_of(view)
        self._recipes = recipes(view, self.folders)

    def next_step(self) -> tuple[str, str]:
        """Return a sentence on what is still open, and the command for it. Either may be empty."""
        view = self.view
        open_ = sum(size.verdict == UNKNOWN for size in view.sizes)
        if not open_ or view.is_miswired:
            return "", ""
        if view.verdicts.nominal is None:
            return f"Add the same tasks and initial states on the axis “{NOMINAL}”.", ""
        if (run := view.forecast.overall) is None:
            return self.without_a_run(), ""
        return self.offer(run, open_), self.command(run)

    def without_a_run(self) -> str:
        """Say why no run is offered for a verdict that is open."""
        has_all_tasks = self.view.verdicts.evidence.tasks.sum() >= BENCHMARK_TASKS
        return (
            "More episodes of these tasks are unlikely to settle it: success lies near the "
            "threshold, or varies much by task."
        ) + " Run more tasks or suites." * (not has_all_tasks)

    def offer(self, run: NextRun, open_: int = 1) -> str:
        """Say how many episodes a run adds, and how much of what is open it would settle."""
        what = f"about {max(round(run.settled), 1)} of them" if open_ > 1 else "it"
        if open_ > 1 and self.view.rig and f"{TOGETHER}.0" in self.view.forecast.by_size:
            what = "the answer for the whole rig"
        more = words.counted(run.episodes, "more episode")
        said = f"{more} would most likely settle {what}."
        if run.settled < EVEN:
            what = what.removeprefix("about ")
            said = (
                f"{more} have about {round(10 * run.settled)} chances in 10 of settling {what}; "
                "more tasks or suites would raise that."
            )
        if not self.folders:
            return f"{said} There is no run folder to add to, so this command only names them."
        values = {word.rpartition("=")[2] for recipe in self._recipes for word in recipe.words}
        if blanks := [blank for blank in BLANKS if blank in values]:
            said += f" Fill in {listing(blanks)} as when it first ran."
        return said + " Merge its folders into DIR first." * (self._recipes[0].folder == "DIR")

    def command(self, run: NextRun) -> str:
        """Return the command that adds a run's episodes, with a line for each folder."""
        return "\n".join(recipe.command(run) for recipe in self._recipes)

    def wiring(self) -> list[str]:
        """Return the likely causes of failing with no fault, the signs in its own actions first."""
        evidence, found = self.view.verdicts.evidence, []
        # By start, so that the first few are of many tasks.
        failed = np.argwhere(np.moveaxis(evidence.nominal, -1, 0) == State.FAILURE)[:FAILURES_READ]
        keys = [EpisodeKey(evidence.suites[s], t, NOMINAL, 0, k) for k, s, t in failed.tolist()]
        for folder in self.folders:
            # A damaged trace is no reason to withhold the report.
            with suppress(InputError):
                actions = [folder.trace(row).actions for row in map(folder.row, keys) if row]
                if actions := [taken for taken in actions if len(taken)]:
                    absolute = bool(folder.provenance.settings.get("absolute"))
                    found += symptoms(actions, absolute=absolute, whole=True)
        return [*dict.fromkeys(found), *UNSEEN_CAUSES]
