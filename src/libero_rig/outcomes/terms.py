"""The terms on which episodes ran. Episodes that differ in them are never pooled."""

import itertools
import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from libero_rig.errors import InputError
from libero_rig.faults import Ladders, load_ladders
from libero_rig.outcomes.spelling import folded, policy_name, suite_name
from libero_rig.run.export import ladders_digest
from libero_rig.spec import COLLIDERS
from libero_rig.suites import KNOWN_SUITES, is_suite

# As `libero-rig export` names them. Each must agree within this scope.
SCOPES = {
    "ladders_digest": (),
    "manifest_version": (),
    "collider": (),
    "budget_s": ("suite",),
    "policy_digest": ("policy", "suite"),
    "renderer": ("policy",),
    "privileged": ("policy",),
    "settings_digest": ("policy",),
    "seed": ("policy",),
}
# These columns mark a table as one that we wrote, in which the others mean what we mean.
EXPORT_MARKS = ("ladders_digest", "manifest_digest", "policy_digest")
# Stated of a term that some episodes can't tell, so that its usual value is not assumed.
ANY = "any"
WHOLE_NUMBERS = ("manifest_version", "seed", "privileged")
NUMBERS = (*WHOLE_NUMBERS, "budget_s", "resampled", "steps", "max_steps")
_NAMES = {
    "ladders_digest": "ladders",
    "manifest_version": "manifest versions",
    "collider": "colliders",
    "budget_s": "budgets in seconds",
    "policy_digest": "policies under one name",
    "renderer": "renderers",
    "privileged": "privileges",
    "settings_digest": "settings",
    "seed": "seeds",
}

# Each term's value, by the policy or suite (or both, or neither) that is its scope.
Terms = Mapping[str, Mapping[tuple[str, ...], str]]


class PoolingCheck:
    """Compares what sources state. One that states nothing has `assumed` and the usual budgets.

    No table may use the `reserved` names, which policies got from their folders.
    """

    def __init__(self, assumed: Ladders | None = None, reserved: Collection[str] = ()) -> None:
        self._reserved = set(map(folded, reserved))
        self._folders: set[str] = set()
        self._ladders = {ladders_digest(load_ladders()): load_ladders()}
        self.assumed = assumed or load_ladders()
        self._assumed = self.know(self.assumed)
        self._assumed_budgets: dict[tuple[str, ...], str] = {}
        # Each value, and the source that first stated it.
        self._stated: dict[str, dict[tuple[str, ...], tuple[str, str]]] = {t: {} for t in SCOPES}

    def know(self, ladders: Ladders) -> str:
        """Remember these ladders, and return the digest by which a source states them."""
        self._ladders[ladders_digest(ladders)] = ladders
        return ladders_digest(ladders)

    def declare(
        self,
        source: str,
        policy: str,
        suite: str,
        stated: Mapping[str, object],
        is_folder: bool = False,
    ) -> None:
        """Take what a source states of a policy on a suite, and refuse it if another disagrees."""
        about = {"policy": policy_name(policy), "suite": suite_name(suite)}
        if is_folder:
            self._folders.add(source)
        elif folded(about["policy"]) in self._reserved:
            raise InputError(f"A folder's policy is also called {policy!r}. Name it: NAME=SOURCE.")
        known = KNOWN_SUITES[about["suite"]] if is_suite(about["suite"]) else None
        usual = {"ladders_digest": self._assumed, "budget_s": known and known.time_limit_s}
        # What we wrote without a collider has LIBERO's. Another harness's is not known.
        if plain("ladders_digest", stated.get("ladders_digest")):
            usual["collider"] = COLLIDERS[0]
        for term, scope in SCOPES.items():
            if stated.get(term) is ANY:
                continue
            if not (value := plain(term, stated.get(term)) or plain(term, usual.get(term))):
                continue
            subject = [about[name] for name in scope]
            earlier, where = self._stated[term].setdefault(tuple(subject), (value, source))
            # Two folders have been compared already, on more than their digests can tell.
            if value != earlier and not ("policy" in scope and {source, where} <= self._folders):
                advice = (
                    "Name them apart: NAME=SOURCE." if "policy" in scope else "Report them apart."
                )
                raise InputError(
                    f"Can't pool different {_NAMES[term]}{self._detail(subject, value, earlier)}: "
                    f"{value!r:.90} here and {earlier!r:.90} in {where}. {advice}"
                )

    def assume_budget(self, suite: str, seconds: float) -> None:
        """Take this as a suite's time limit, unless some source states one."""
        self._assumed_budgets.setdefault((suite,), plain("budget_s", seconds))

    @property
    def terms(self) -> Terms:
        """What has been stated so far."""
        terms = {t: {k: v for k, (v, _) in own.items()} for t, own in self._stated.items()}
        terms["budget_s"] = self._assumed_budgets | terms["budget_s"]
        return {term: values for term, values in terms.items() if values}

    @property
    def ladders(self) -> Ladders:
        """The ladders that the sources ran with."""
        digest, source = self._stated["ladders_digest"].get((), (self._assumed, ""))
        if digest not in self._ladders:
            raise InputError(
                f"{source} ran with other ladders ({digest!r:.40}). Name their file with `ladders`."
            )
        return self._ladders[digest]

    def _detail(self, subject: list[str], *digests: str) -> str:
        if all(digest in self._ladders for digest in digests):
            ours, theirs = (self._ladders[digest].table for digest in digests)
            subject = [axis for axis in ours | theirs if ours.get(axis) != theirs.get(axis)]
        return f" ({', '.join(subject)})" if subject else ""


def difference_in_test(first: Terms, second: Terms) -> str | None:
    """Return what makes two policies' tests unlike, as in "renderers ('cpu' and 'gl')"."""
    for term in ("ladders_digest", "manifest_version", "collider", "budget_s", "renderer"):
        pairs = itertools.product(first.get(term, {}).items(), second.get(term, {}).items())
        for (scope, ours), (same, theirs) in pairs:
            if ours != theirs and (scope == same or "policy" in SCOPES[term]):
                return f"{_NAMES[term]} ({ours!r} and {theirs!r})"
    return None


def plain(term: str, value: object) -> str:
    """Return one spelling of a value, whatever a spreadsheet did to it."""
    text = "" if value is None else str(value).strip().lower()
    text = {"true": "1", "false": "0"}.get(text, text)
    if text and term in NUMBERS:
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise InputError(f"The comma of the {term} {value!r} is ambiguous. Write it without.")
        number = math.nan
        with suppress(ValueError):
            number = float(text.replace(",", "."))
        if not math.isfinite(number):
            raise InputError(f"A {term} can't be {value!r:.80}. Give a number.")
        if term in WHOLE_NUMBERS and not (number.is_integer() and abs(number) < 2**63):
            raise InputError(f"A {term} can't be {value!r:.80}. Give a whole number.")
        return f"{number:.0f}" if term in WHOLE_NUMBERS else f"{number:g}"
    return text
