"""The user's own function, class or object, run inside each worker."""

import contextlib
import functools
import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from libero_rig.errors import InputError, RigError
from libero_rig.policies import launcher
from libero_rig.policies.base import Actor, Briefing, Policy, PolicyError, PolicySource, Traits
from libero_rig.policies.declared import Declared, read_declared
from libero_rig.progress import status
from libero_rig.suites import SUITES


@dataclass(frozen=True)
class Reference:
    """`place:name`. A file's text travels along, since a worker may not have the file."""

    place: str
    name: str
    text: bytes | None = None


@dataclass(frozen=True)
class LocalSource(PolicySource):
    # A Reference, or the policy itself.
    target: Any
    name: str
    identity: Mapping[str, Any]
    arguments: Mapping[str, Any]

    def traits(self) -> Traits:
        declared = self._declared()
        return Traits(
            self.name,
            self.identity,
            suites=declared.suites or SUITES,
            absolute=declared.absolute,
            cameras=declared.cameras,
            image_size=declared.image_size,
        )

    def load(self) -> Policy:
        model = self._model()
        if read_declared(model.declared) != self._declared():
            raise InputError(
                f"{self.name} sets one of {', '.join(launcher.DECLARATIONS)} as it is built, too "
                "late for the run to follow. Set it in the class's body, or rename it."
            )
        return LocalPolicy(model)

    @contextlib.contextmanager
    def started(self) -> Iterator[PolicySource]:
        if not hasattr(self._open()[0], "act_batch"):
            yield self
            return
        from libero_rig.policies.hosted import hosted

        with hosted(self._model(), self.name, self.identity) as source:
            yield source

    def _declared(self) -> Declared:
        return read_declared(launcher.declarations(self._open()[0]))

    def _model(self) -> launcher.Model:
        with _loading(self.name):
            return launcher.Model(*self._open())

    def _open(self) -> tuple[Any, dict[str, Any]]:
        with _loading(self.name):
            target = _import(self.target) if isinstance(self.target, Reference) else self.target
            return target, launcher.typed_arguments(target, self.arguments)


def from_reference(text: str, name: str | None, arguments: Mapping[str, Any]) -> LocalSource:
    """From `file.py:name` or `module:name`."""
    place, _, attribute = text.rpartition(":")
    beside = Path(f"{place}.py")
    path = beside if beside.is_file() else Path(place).expanduser()
    if path.suffix == ".py":
        if not path.is_file():
            raise InputError(f"There is no file {place}. Check the path of the policy.")
        code = path.read_bytes()
        reference = Reference(str(path.absolute()), attribute, code)
    else:
        code, reference = _module_code(place), Reference(place, attribute)
    identity = _identity(attribute, code, arguments)
    return LocalSource(reference, name or attribute, identity, arguments)


def from_object(target: Any, name: str | None, arguments: Mapping[str, Any]) -> LocalSource:
    definition, held = target, {}
    if isinstance(definition, functools.partial):
        definition, held = target.func, dict(enumerate(target.args)) | target.keywords
    if inspect.isfunction(definition):
        named = inspect.getclosurevars(definition)
        held |= {**named.globals, **named.nonlocals}
        held |= dict(enumerate(definition.__defaults__ or (), start=len(held)))
    elif not inspect.isclass(definition):
        held |= getattr(getattr(definition, "__self__", definition), "__dict__", {})
        definition = definition if inspect.isroutine(definition) else type(definition)
    # Such values tell two checkpoints apart. They may be secrets, so only their digest is kept.
    settings = sorted(
        f"{k}={v}" for k, v in held.items() if isinstance(v, str | int | float | Path)
    )
    code = _code(definition) + str(settings).encode()
    identity = _identity(definition.__qualname__, code, arguments)
    return LocalSource(target, name or definition.__name__.strip("<>"), identity, arguments)


def _identity(name: str, code: bytes, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "python": name,
        "sha256": hashlib.sha256(code).hexdigest(),
        "arguments": {key: str(value) for key, value in sorted(arguments.items())},
    }


def _code(definition: Any) -> bytes:
    try:
        return inspect.getsource(definition).encode()
    except (OSError, TypeError):
        # Typed at a prompt, or compiled.
        return getattr(getattr(definition, "__code__", None), "co_code", b"")


def _module_code(module: str) -> bytes:
    # As with `python -m`, a package in the working folder is found.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    with _loading(module):
        spec = importlib.util.find_spec(module)
    if spec is None:
        raise InputError(f"There is no module {module!r}. Install it, or give file.py:name.")
    return Path(spec.origin).read_bytes() if spec.origin and spec.has_location else b""


@functools.cache
def _import(reference: Reference) -> Any:
    return launcher.import_target(reference.place, reference.name, reference.text)


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with status(f"Loading {name}"):
            yield
    except RigError:
        raise
    except launcher.UsageError as error:
        raise InputError(str(error)) from error
    except (Exception, SystemExit) as error:
        raise InputError(f"Can't load the policy {name}: {launcher.describe(error)}.") from error


@contextlib.contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except RigError:
        raise
    except (Exception, SystemExit) as error:
        raise PolicyError(f"The policy raised {launcher.describe(error)}.") from error


class LocalPolicy(Policy):
    def __init__(self, model: launcher.Model) -> None:
        self._model = model

    def begin(self, briefing: Briefing) -> Actor:
        return LocalActor(self._model)


class LocalActor(Actor):
    def __init__(self, model: launcher.Model) -> None:
        self._open = contextlib.ExitStack()
        with _running():
            self._act = self._open.enter_context(model.episode())

    def act(self, observation: Mapping[str, Any]) -> ArrayLike:
        with _running():
            return self._act(observation)

    def close(self) -> None:
        self._open.close()
