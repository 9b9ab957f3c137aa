"""The user's own function, class or object, run inside each worker."""

import contextlib
import functools
import importlib.util
import inspect
import pickle
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
from numpy.typing import ArrayLike

from libero_rig._support.progress import status
from libero_rig._support.text import digest_of
from libero_rig.errors import InputError, RigError
from libero_rig.policies.base import (
    Actor,
    Policy,
    PolicyError,
    PolicySpec,
    Respecified,
    TaskInfo,
    read_declared,
)
from libero_rig.policies.fingerprint import Contents
from libero_rig.policies.launcher import loading
from libero_rig.policies.launcher.arguments import describe_arguments, secrets_among
from libero_rig.policies.launcher.files import ChangedError, FileLog
from libero_rig.policies.launcher.generators import save_generators
from libero_rig.policies.launcher.holdings import is_users_file
from libero_rig.policies.launcher.model import Model
from libero_rig.suites import KNOWN_SUITES


@dataclass(frozen=True)
class Reference:
    """`place:name`. A file's text travels along, since a worker may not have the file."""

    place: str
    name: str
    text: bytes | None = None


@dataclass(frozen=True)
class PythonPolicy(Policy):
    """A Python policy that each worker loads, or with `act_batch`, that one process hosts."""

    # A Reference, or the policy itself.
    target: Any
    name: str
    arguments: Mapping[str, Any]
    # That of a Reference is found when it is imported.
    identity: Mapping[str, Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # What has been imported or loaded stays behind, and the spec that it gave travels.
        fields = _pickled_as_it_is_now(self.target), self.name, self.arguments, self.identity
        return _unpickled, fields, {name: v for name, v in vars(self).items() if name == "spec"}

    @property
    def must_be_imported(self) -> bool:
        return isinstance(self.target, Reference) and "spec" not in vars(self)

    @functools.cached_property
    def spec(self) -> PolicySpec:
        needs = read_declared(loading.declarations(self._imported[0]))
        needs["suites"] = needs["suites"] or tuple(KNOWN_SUITES)
        return PolicySpec(self.name, self._identity(), is_python=True, **needs)

    def load(self) -> bool:
        return not self._model.has_one_instance

    def begin(self, task: TaskInfo) -> Actor:
        return _PythonActor(self._model, task.seed)

    @contextlib.contextmanager
    def started(self) -> Iterator[Policy]:
        if not hasattr(self._imported[0], "act_batch"):
            _ = self.spec
            yield self
            return
        from libero_rig.policies.served.policy import hosted

        # A training loop that calls us goes on with the random numbers that it would have had.
        restore_generators = save_generators([])
        try:
            with hosted(self._built(), self.name) as served:
                yield Respecified(served, {"identity": self._identity(), "notes": {}})
        finally:
            restore_generators()

    def _identity(self) -> Mapping[str, Any]:
        if self.identity:
            return self.identity
        text = self.target.text
        if text is None:
            file = getattr(sys.modules[self.target.place], "__file__", None)
            text = Path(file).read_bytes() if file else b""
        return _identity(self.target.name, text, self.arguments)

    @functools.cached_property
    def _model(self) -> Model:
        model = self._built()
        declared = read_declared(loading.declarations(self._imported[0]))
        if late := [key for key, v in read_declared(model.declared).items() if v != declared[key]]:
            raise InputError(
                f"{self.name} sets {' and '.join(late)} as it is built, too late for the run to "
                "follow. Set it in the class's body, or rename it."
            )
        return model

    def _built(self) -> Model:
        target, files = self._imported
        with self._loading():
            return Model(target, loading.typed_arguments(target, self.arguments), files)

    @functools.cached_property
    def _imported(self) -> tuple[Any, FileLog | None]:
        target, files = self.target, None
        with self._loading():
            if isinstance(target, Reference):
                target, files = loading.import_target(target.place, target.name, target.text)
            loading.typed_arguments(target, self.arguments)
        return target, files

    @contextlib.contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            with status(f"Loading {self.name}"):
                yield
        except RigError:
            raise
        except loading.UsageError as error:
            raise InputError(re.sub("--arg( NAME=VALUE)?", "`arguments`", str(error))) from None
        except (Exception, SystemExit) as error:
            line, traceback = loading.explain(error, secrets_among(self.arguments))
            refusal = InputError(f"Can't load the policy {self.name}: {line}.")
            refusal.add_note(traceback)
            raise refusal from None


def from_reference(text: str, name: str | None, arguments: Mapping[str, Any]) -> PythonPolicy:
    """Return the policy that `file.py:name` or `module:name` names. Nothing is imported yet."""
    place, _, attribute = text.rpartition(":")
    beside = Path(f"{place}.py")
    path = beside if beside.is_file() else Path(place).expanduser()
    if path.suffix == ".py":
        if not path.is_file():
            raise InputError(f"There is no file {place}. Check the path of the policy.")
        reference = Reference(str(path.absolute()), attribute, path.read_bytes())
    else:
        # As with `python -m`, a package in the working folder is found.
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        if not place.partition(".")[0] or not importlib.util.find_spec(place.partition(".")[0]):
            raise InputError(f"There is no module {place!r}. Install it, or give file.py:name.")
        reference = Reference(place, attribute)
    return PythonPolicy(reference, name or attribute, arguments)


def from_object(target: Any, name: str | None, arguments: Mapping[str, Any]) -> PythonPolicy:
    """Return a function, class or object of this process as a policy."""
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
    identity = _identity(definition.__qualname__, code, arguments) | {"object": True}
    return PythonPolicy(target, name or definition.__name__.strip("<>"), arguments, identity)


def _identity(name: str, code: bytes, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "python": name,
        "sha256": digest_of(code, 64),
        "arguments": describe_arguments(arguments),
    }


def _code(definition: Any) -> bytes:
    try:
        return inspect.getsource(definition).encode()
    except (OSError, TypeError):
        # Typed at a prompt, or compiled.
        return getattr(getattr(definition, "__code__", None), "co_code", b"")


def _pickled_as_it_is_now(target: Any) -> bytes:
    """A worker would import a function's module anew, and miss what the user has set in it."""
    function = target.func if isinstance(target, functools.partial) else target
    if inspect.isfunction(function) and is_users_file(function.__code__.co_filename):
        name = function.__module__
        if name in sys.modules and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            try:
                # One that holds a lock or a socket can only be imported.
                with contextlib.suppress(Exception):
                    return cloudpickle.dumps(target)
            finally:
                cloudpickle.unregister_pickle_by_value(sys.modules[name])
    return cloudpickle.dumps(target)


def _unpickled(target: bytes, *fields: Any) -> PythonPolicy:
    return PythonPolicy(pickle.loads(target), *fields)


class _PythonActor(Actor):
    def __init__(self, model: Model, seed: int) -> None:
        self._model, self._open = model, contextlib.ExitStack()
        with self._running():
            self._rollout = self._open.enter_context(model.episode(seed))

    def act(self, observation: Mapping[str, Any]) -> ArrayLike:
        with self._running():
            return self._model.act(self._rollout, observation)

    def contents(self) -> Contents:
        return Contents(**self._model.contents(self._rollout))

    def close(self) -> None:
        self._open.close()

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        try:
            yield
        except RigError:
            raise
        except ChangedError as error:
            raise RigError(
                f"The policy became another in the middle of the run: {error}. "
                "Put the first one back, and run a copy that nothing changes."
            ) from None
        except (Exception, SystemExit) as error:
            line, traceback = loading.explain(error, self._model.secrets)
            # As when a bare network is given as the policy.
            expects_array = isinstance(error, TypeError) and re.search("dict|Observation", line)
            hint = " A policy is given a dict of images and readings." if expects_array else ""
            raise PolicyError(f"The policy raised {line}.{hint}", traceback) from None
