"""A user's command: what it is told, which of its words define a policy, and which are secret."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from libero_rig._support.text import listing
from libero_rig.policies.launcher.arguments import identifies_policy, is_secret, secrets_among
from libero_rig.policies.served.servers import names_weights
from libero_rig.suites import KNOWN_SUITES, Suite

_PYTHON = re.compile(r"python[\d.]*")
_OPTION = re.compile(r"--[A-Za-z][\w.-]*|-[A-Za-z]")
# A token in base 64 may end in "=", and must not pass for a name.
_ASSIGNMENT = re.compile(r"([-+]{0,2}[A-Za-z_][\w.-]*)=([^=].*)", re.S)
_MAY_BE_SECRET = re.compile("key|token|secret|pass|credential|auth", re.I)
# These say where a script runs and writes, and which episodes it plays.
_BOOKKEEPING = re.compile(
    r"(?<![a-z])(host|port|url|address|server|devices"
    r"|(out|output|save|log|video|result)s?(_?(dir|folder|root|path|file))?|wandb\w*"
    r"|(trial|episode|rollout|start)s(_per_task)?|(suite|task)s?(_(name|id)s?)?"
    r"|max_?(episode_)?steps|episode_length|cap|wait|batch_size|envs|workers)'*$",
    re.I,
)


class Told(NamedTuple):
    """What one launch is told, as `{suite}` in its command and as `LIBERO_RIG_SUITE`."""

    suite: str
    # How many of each task's starts the run takes, from the first.
    starts: int
    # How many steps an episode may take, after those in which the scene settles.
    max_steps: int
    # Which of the copies that run at once it is, counted from 0.
    worker: int

    @property
    def variables(self) -> dict[str, str]:
        """The same, as environment variables."""
        return {f"LIBERO_RIG_{name.upper()}": str(value) for name, value in self._asdict().items()}


_PLACEHOLDER = re.compile(rf"\{{({'|'.join(Told._fields)})\}}")


@dataclass(frozen=True)
class Script:
    """A command that evaluates a policy on stock LIBERO."""

    words: Sequence[str]
    # Labels its results. The default is the name of its file.
    label: str | None = None
    # With none, they are all four if the command takes `{suite}`, and else the one that it plays.
    suites: Sequence[str] = ()
    starts: int = len(Suite.starts)

    @property
    def name(self) -> str:
        """What its policy is called in results."""
        files = (word for word in self.words if re.fullmatch(r"[\w./-]+\.(py|sh)", word))
        return self.label or PurePath(next(files, self.words[0])).stem

    @property
    def takes_suite(self) -> bool:
        """Whether the command has a place for the suite."""
        return any("{suite}" in word for word in self.words)

    @property
    def placeholder_hint(self) -> str:
        """A sentence on a word in braces that may have been meant as a placeholder, or nothing."""
        found = re.findall(r"(?<!\$)\{(\w+)\}", " ".join(self.words))
        if not (unknown := [name for name in found if name not in Told._fields]):
            return ""
        known = listing([f"{{{name}}}" for name in Told._fields])
        return f"The command's {{{unknown[0]}}} was left as it is: only {known} are filled in. "

    def command(self, told: Told) -> list[str]:
        """Return the words of one launch. Braces that are no placeholder stay as they are."""
        values = told._asdict()
        return [_PLACEHOLDER.sub(lambda found: str(values[found[1]]), word) for word in self.words]

    def arguments(self, suite: str) -> dict[str, str | None]:
        """Return the arguments that may change the policy. One that we fill in has no value."""
        words = [word.replace("{suite}", suite) for word in self.words]
        return {
            name: None if _PLACEHOLDER.search(value) or value == suite else value
            for name, value in _named(words)
            if identifies_policy(name, value)
            and (not _BOOKKEEPING.search(name) or names_weights(value))
        }

    def secrets(self) -> Mapping[str, str]:
        """Return, by name, each argument and environment variable that nothing stored may quote."""
        suites = " ".join(KNOWN_SUITES)
        given = {name: value for name, value in _named(self.words) if value not in suites}
        # Scripts print their whole environment, so this takes more than the usual names.
        variables = {name: text for name, text in os.environ.items() if _MAY_BE_SECRET.search(name)}
        return secrets_among(variables | given)


def _named(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each argument under its option, or under its place. A repeated name gains a prime."""
    left = [word for word in _split(words)[1:] if not _PYTHON.fullmatch(PurePath(word).name)]
    seen, place = set(), 0
    while left:
        word = left.pop(0)
        if assigned := _ASSIGNMENT.fullmatch(word):
            name, value = _plain(assigned[1]), assigned[2]
        elif _OPTION.fullmatch(word):
            name = _plain(word)
            value = left.pop(0) if left and (is_secret(name) or left[0][:2] != "--") else ""
            if not is_secret(name) and (assigned := _ASSIGNMENT.fullmatch(value)):
                name, value = f"{name} {_plain(assigned[1])}", assigned[2]
        else:
            place += 1
            name, value = f"argument {place}", word
        while name in seen:
            name += "'"
        seen.add(name)
        yield name, value


def _plain(option: str) -> str:
    return option.lstrip("-+").replace("-", "_")


def _split(words: Sequence[str]) -> list[str]:
    """Take apart the command that a shell is given as one word."""
    parts = list(words)
    for place, word in enumerate(words[:-2]):
        if PurePath(word).name.endswith("sh") and re.fullmatch(r"-\w*c", words[place + 1]):
            with suppress(ValueError):
                parts[place + 1 : place + 3] = shlex.split(words[place + 2])
            break
    return parts
