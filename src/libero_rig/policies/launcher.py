"""Load a policy that is written in Python."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import json
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

# What a policy may declare about itself, as attributes.
DECLARATIONS = ("absolute", "cameras", "image_size", "suites")


class UsageError(Exception):
    """The policy can't be loaded as it was named."""


def import_target(place: str, name: str, text: bytes | None = None) -> Any:
    """`name` from the module `place`, or from the file `place`, whose `text` may be given."""
    if place.endswith(".py"):
        path = Path(place).expanduser().absolute()
        module = types.ModuleType(f"libero_rig_policy_{path.stem}")
        module.__file__ = str(path)
        # As when the file is run, its neighbours can be imported.
        sys.path.insert(0, str(path.parent))
        sys.modules[module.__name__] = module
        code = compile(path.read_bytes() if text is None else text, path, "exec", dont_inherit=True)
        exec(code, vars(module))
    else:
        module = importlib.import_module(place)
    if not hasattr(module, name):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        raise UsageError(f"{place} has no {name!r}. It defines: {', '.join(own) or 'nothing'}.")
    return getattr(module, name)


def typed_arguments(target: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Text that reads as JSON becomes that value, unless its parameter is a `str`."""
    if not (callable(target) or hasattr(target, "act") or hasattr(target, "act_batch")):
        raise UsageError(f"A {type(target).__name__} is no policy. Name a function or a class.")
    if not (inspect.isclass(target) or inspect.isroutine(target)):
        if arguments:
            raise UsageError("This policy is already built, so it takes no --arg. Name its class.")
        return {}
    signature = inspect.signature(target)
    observation = () if inspect.isclass(target) else (None,)
    try:
        signature.bind(*observation, **arguments)
    except TypeError as error:
        raise UsageError(
            f"Can't call {target.__name__}{signature}: {error}. A function takes the observation "
            "first; give each other value as --arg NAME=VALUE."
        ) from error
    return {key: _typed(text, signature.parameters.get(key)) for key, text in arguments.items()}


def _typed(text: Any, parameter: inspect.Parameter | None) -> Any:
    if parameter and (parameter.annotation in (str, "str") or isinstance(parameter.default, str)):
        return text
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except (TypeError, ValueError):
        return text


def declarations(target: Any) -> dict[str, Any]:
    return {key: getattr(target, key) for key in DECLARATIONS if hasattr(target, key)}


def describe(error: BaseException) -> str:
    """One line: the exception, and where it was raised."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if frame.filename == __file__ else f" ({Path(frame.filename).name}:{frame.lineno})"
    return " ".join(f"{type(error).__name__}: {error}{place}".split())


class Model:
    """A loaded policy, which hands each episode a function from an observation to actions."""

    def __init__(self, target: Any, arguments: Mapping[str, Any]) -> None:
        self._build = functools.partial(target, **arguments) if inspect.isclass(target) else None
        self._keeps_state = hasattr(target, "reset")
        self._turn = threading.Lock()
        if self._build:
            self._policy: Any = self._build()
        else:
            self._policy = functools.partial(target, **arguments) if arguments else target
        if not (callable(self._policy) or hasattr(self._policy, "act")):
            raise UsageError("The policy's class needs a method `act(observation)`.")

    @contextlib.contextmanager
    def episode(self) -> Iterator[Callable[[Any], Any]]:
        if self._keeps_state:
            with self._turn:
                self._policy.reset()
                yield getattr(self._policy, "act", self._policy)
            return
        with self._turn:
            policy = self._policy or self._build()  # type: ignore[misc]
            if self._build:
                # With no `reset`, only a new instance is sure to remember nothing.
                self._policy = None
        yield functools.partial(self._in_turn, getattr(policy, "act", policy))

    def _in_turn(self, act: Callable[[Any], Any], observation: Any) -> Any:
        with self._turn:
            return act(observation)
