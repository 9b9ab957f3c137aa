"""Strategies that damage a sound file or message a little, so that most of it is still read."""

import copy
from contextlib import contextmanager

from hypothesis import strategies as st

from libero_rig.errors import InputError

TOKENS = [b"\0", b"\n", b"\r", b'"', b"[", b"]", b"{", b",", b".", b"=", b"-", b"\xff", b"\x1b[2J"]
TOKENS += [b"nan", b"inf", b"1e999", b"9" * 30, b"9" * 5000, b"-1", b"0", b"true", "é".encode()]
ODD_VALUES = [0, -1, 2**63 - 1, 1e-320, 1e308, float("nan"), float("inf"), True, "", "x", "\x1b[2J"]
ODD_VALUES += ["|O", "<U9", "(2,2)f4", "V0", "m8", [], [0], [-1, -1], [2**40, 2**40], [[]], {}]
values = st.recursive(
    st.sampled_from(ODD_VALUES),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.just("a"), inner),
    max_leaves=5,
)


@contextmanager
def read_or_refused():
    try:
        yield
    except InputError as error:
        assert "\n" not in str(error) and len(str(error)) < 1000


@st.composite
def spliced(draw, content):
    """With a few bytes cut out, put in or replaced, or with its end lost."""
    content = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.sampled_from(range(len(content) + 1)))
        new = draw(st.sampled_from(TOKENS) | st.binary(max_size=4))
        content[at : at + draw(st.sampled_from([len(new), len(new), 0, 1, 8, 10**9]))] = new
    return bytes(content)


@st.composite
def altered(draw, document):
    """With one of its values, at any depth, removed or replaced."""
    document = copy.deepcopy(document)
    holder, key = draw(st.sampled_from(list(_places(document))))
    if draw(st.integers(0, 4)):
        holder[key] = draw(values)
    else:
        del holder[key]
    return document


def _places(value):
    for key in value if isinstance(value, dict) else range(min(len(value), 3)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])
