"""The paper's check before a run: does the policy reach its published rate on the nominal rig?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy.special import bdtr

from libero_rig.analysis import Estimate, rate
from libero_rig.analysis.rows import task_rates
from libero_rig.conditions import PREFLIGHT
from libero_rig.errors import InputError, require_name
from libero_rig.execution.plan import Plan
from libero_rig.execution.runner import opened
from libero_rig.manifest import Selection
from libero_rig.policies.base import Policy
from libero_rig.policies.served.policy import ServedPolicy
from libero_rig.policies.served.profile import MODELS, Published, load_profile
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Row
from libero_rig.spec import Settings
from libero_rig.studies.symptoms import symptoms
from libero_rig.suites import KNOWN_SUITES, NOMINAL, NOMINAL_HZ

# The paper's; it stands in for the rate of a policy with none published.
GUIDELINE = 0.85
# A suite falls short when a policy this close to its published rate would seldom score so low.
MARGIN = 0.03
SELDOM = 0.01


@dataclass(frozen=True)
class SuiteResult:
    """One suite's nominal successes, beside its published rate."""

    suite: str
    successes: int
    episodes: int
    max_steps: int
    published: float | None
    # Successes that came too late for a scored run.
    late: int
    # Episodes whose outcome an error may have changed. They are not among the successes.
    undecided: int = 0

    @property
    def rate(self) -> float:
        """The share of the episodes that are sure successes."""
        return self.successes / self.episodes

    @property
    def falls_short(self) -> bool:
        """Whether a policy near its published rate would seldom score this low."""
        least = GUIDELINE if self.published is None else max(self.published - MARGIN, 0.0)
        return bool(bdtr(self.successes + self.undecided, self.episodes, least) < SELDOM)


@dataclass(frozen=True)
class Preflight:
    """The result on each suite, and what may explain a gap."""

    suites: list[SuiteResult]
    # Over all the suites.
    success: Estimate
    # What the actions of the failures on suites that fall short point to.
    symptoms: list[str]


def parse_published(text: str) -> Published:
    """Return the published rates of the model of this name, or one percentage for all."""
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        return load_profile(require_name("model", text, MODELS)).published
    if not 1 < percent <= 100:
        raise InputError(f"`published` {text} isn't a percentage. Write 97 for 97%.")
    return Published(dict.fromkeys(KNOWN_SUITES, percent))


def preflight(
    source: Policy, selection: Selection, plan: Plan, published: Published | None = None
) -> Preflight:
    """Run with the time limits and settling that the rates were published with."""
    if published is None:
        published = source.profile.published if isinstance(source, ServedPolicy) else Published()
    plan.manifest.check(selection)
    with opened(source, plan) as runner:
        keys = runner.keys(replace(selection, axes=[NOMINAL]))
        suites = list(dict.fromkeys(key.suite for key in keys))
        limits = {suite: published.max_steps.get(suite, _scored_steps(suite)) for suite in suites}
        settings = Settings(
            settle_steps=published.settle_steps,
            settle_gripper=published.settle_gripper,
            renderer=plan.settings.renderer,
            collider=plan.settings.collider,
        )
        timed = {s: replace(settings, max_seconds=limits[s] / NOMINAL_HZ) for s in suites}
        # Suites take turns, so that each one's server has work.
        keys.sort(key=lambda key: (key.task, key.start))
        specs = [plan.manifest.spec(key.under(PREFLIGHT), timed[key.suite]) for key in keys]
        rows = runner.run_specs(specs)
        results = [_tally(suite, rows, limits[suite], published) for suite in suites]
        short = [result.suite for result in results if result.falls_short]
        folder = RunFolder(runner.folder)
        failures = [folder.trace(r).actions for r in rows if r.suite in short and not r.success]
    found = symptoms(failures, absolute=runner.policy.spec.absolute, whole=True) if failures else []
    return Preflight(results, rate(task_rates(rows)), found)


def _scored_steps(suite: str) -> int:
    return round(KNOWN_SUITES[suite].time_limit_s * NOMINAL_HZ)


def _tally(suite: str, rows: Sequence[Row], max_steps: int, published: Published) -> SuiteResult:
    own = [row for row in rows if row.suite == suite]
    steps = [row.steps for row in own if row.success and not row.resampled]
    percent = published.percent.get(suite)
    return SuiteResult(
        suite,
        successes=len(steps),
        episodes=len(own),
        max_steps=max_steps,
        published=None if percent is None else percent / 100,
        late=sum(count > _scored_steps(suite) for count in steps),
        undecided=sum(row.resampled for row in own),
    )
