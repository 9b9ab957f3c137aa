"""The terms on which episodes ran. Episodes that differ in them are never pooled."""

from collections.abc import Mapping

from libero_rig.analysis.outcomes import identifier, policy_name
from libero_rig.errors import InputError
from libero_rig.faults import Ladders, load_ladders
from libero_rig.suites import BUDGET_S

# As `libero-rig export` names them. Each must agree within this scope.
SCOPES = {
    "ladders_digest": (),
    "manifest_version": (),
    "budget_s": ("suite",),
    "policy_digest": ("policy", "suite"),
    "renderer": ("policy", "suite"),
    "privileged": ("policy",),
}
DIGEST_LENGTH = 16
_NAMES = {
    "ladders_digest": "ladders",
    "manifest_version": "manifest versions",
    "budget_s": "budgets in seconds",
    "policy_digest": "policies under one name",
    "renderer": "renderers",
    "privileged": "privileges",
}


class Terms:
    """What each source states. One that states nothing has the given ladders and usual budgets."""

    def __init__(self, assumed: Ladders) -> None:
        self._assumed = assumed
        self._ladders = {_digest(ladders): ladders for ladders in (load_ladders(), assumed)}
        self._stated: dict[tuple[str, ...], tuple[str, str]] = {}

    def know(self, ladders: Ladders) -> str:
        self._ladders[_digest(ladders)] = ladders
        return _digest(ladders)

    def declare(self, source: str, policy: str, suite: str, stated: Mapping[str, object]) -> None:
        about = {"policy": policy_name(policy), "suite": identifier(suite)}
        usual = {"ladders_digest": _digest(self._assumed), "budget_s": BUDGET_S.get(about["suite"])}
        for term, scope in SCOPES.items():
            value = _plain(term, stated.get(term)) or _plain(term, usual.get(term))
            if not value:
                continue
            subject = [about[name] for name in scope]
            earlier, where = self._stated.setdefault((term, *subject), (value, source))
            if value != earlier:
                raise InputError(
                    f"Can't pool different {_NAMES[term]}{self._detail(subject, value, earlier)}: "
                    f"{value!r} here and {earlier!r} in {where}. Report them apart."
                )

    @property
    def ladders(self) -> Ladders:
        digest, source = self._stated.get(("ladders_digest",), (_digest(self._assumed), ""))
        if digest not in self._ladders:
            raise InputError(
                f"{source} ran with other ladders ({digest!r}). Name their file with --ladders."
            )
        return self._ladders[digest]

    def values(self, term: str) -> dict[tuple[str, ...], str]:
        """What was stated of a term, by its scope."""
        return {key[1:]: value for key, (value, _) in self._stated.items() if key[0] == term}

    def _detail(self, subject: list[str], *digests: str) -> str:
        if all(digest in self._ladders for digest in digests):
            ours, theirs = (self._ladders[digest].table for digest in digests)
            subject = [axis for axis in ours | theirs if ours.get(axis) != theirs.get(axis)]
        return f" ({', '.join(subject)})" if subject else ""


def _digest(ladders: Ladders) -> str:
    return ladders.digest[:DIGEST_LENGTH]


def _plain(term: str, value: object) -> str:
    """One spelling of a value, whatever a spreadsheet did to it."""
    text = "" if value is None else str(value).strip().lower()
    if text and term in ("budget_s", "manifest_version"):
        try:
            return f"{float(text.replace(',', '.')):g}"
        except ValueError:
            raise InputError(f"A {term} can't be {value!r}. Give a number.") from None
    return {"true": "1", "false": "0"}.get(text, text)
