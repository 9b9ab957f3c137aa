"""An observation: a dict whose images are drawn when first read."""

import copy
from collections.abc import Callable, ItemsView, Iterator, ValuesView
from typing import Any, NamedTuple


class Deferred(NamedTuple):
    compute: Callable[[], Any]


class Observation(dict[str, Any]):
    """Stock's keys and values. An image shows this observation's instant, however late it is read.

    It is a real dict because Gymnasium requires one.
    """

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if isinstance(value, Deferred):
            value = self[key] = value.compute()
        return value

    def __iter__(self) -> Iterator[str]:
        # Defining this stops dict(...) and ** from copying the raw values.
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Observation":
        return Observation(copy.deepcopy(dict(self), memo))

    def copy(self) -> "Observation":
        return Observation(super().items())

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def pop(self, key: str, /, *default: Any) -> Any:
        self.get(key)
        return super().pop(key, *default)

    def items(self) -> Any:
        return ItemsView(self)

    def values(self) -> Any:
        return ValuesView(self)
