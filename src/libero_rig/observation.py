"""An observation: a dict whose images are drawn when first read."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, NamedTuple


class Deferred(NamedTuple):
    compute: Callable[[], Any]


class Observation(MutableMapping[str, Any], dict[str, Any]):  # type: ignore[misc]
    """Stock's keys and values. An image shows this observation's instant, however late it is read.

    It is a real dict because Gymnasium requires one. MutableMapping comes first so that `get`,
    `items`, `pop` and the rest all read through `__getitem__`.
    """

    def __getitem__(self, key: str) -> Any:
        value = dict.__getitem__(self, key)
        if isinstance(value, Deferred):
            value = self[key] = value.compute()
        return value

    def __iter__(self) -> Iterator[str]:
        # Defined here so that dict(...) and ** don't copy the raw values.
        return dict.__iter__(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def copy(self) -> "Observation":
        return Observation(dict.items(self))

    __setitem__ = dict.__setitem__
    __delitem__ = dict.__delitem__
    __contains__ = dict.__contains__
    __len__ = dict.__len__
