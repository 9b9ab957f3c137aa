"""What a script may ask of its simulator. A message is JSON, a zero byte, then float64 values."""

from typing import Annotated, Any, Literal

import msgspec

# The shared memory holds this many images, each in an equal share of it.
SLOTS = 8
# A request's is positive, and names the observation that it makes. An environment's is negative.
Number = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]
Name = Annotated[str, msgspec.Meta(max_length=200)]


class _Request(msgspec.Struct, tag=True, tag_field="do", forbid_unknown_fields=True):
    pass


class Release(_Request):
    """Do nothing but release what the envelope lists."""


class Fork(_Request):
    """Copy the simulator, for a copy of the script, and serve that on the socket attached."""


class Supply(_Request):
    """Put a suite's files in the stand-in's package."""

    suite: Name


class Open(_Request):
    """Build an environment. The values are the state of NumPy's global generator."""

    bddl_file: str
    arguments: dict[str, Any]


class Draw(_Request):
    """Put one of an observation's images in shared memory."""

    observation: Number
    key: Name


class EnvRequest(_Request):
    """A request about one environment."""

    env: Number


class Reset(EnvRequest):
    """Place the scene anew. The values are the state of NumPy's global generator."""


class SetState(EnvRequest):
    """Load the state that the values give, and observe it if asked to."""

    observes: bool


class Step(EnvRequest):
    """Run the action that the values give, and put some of its images in shared memory."""

    absolute: bool
    draws: Annotated[list[Name], msgspec.Meta(max_length=SLOTS)] = []


class Sample(EnvRequest):
    """Observe the present instant."""


class Forward(EnvRequest):
    """Bring the poses up to date with the joints."""


class Render(EnvRequest):
    """Put a camera's image of the present instant in shared memory."""

    camera: Name
    height: int
    width: int
    kind: Literal["image", "depth"]


class Read(EnvRequest):
    """Return one array of MuJoCo's model or data."""

    owner: Literal["model", "data"]
    field: Name


_OfEnv = Reset | SetState | Step | Sample | Forward | Render | Read
Request = Release | Fork | Supply | Open | Draw | _OfEnv


class Envelope(msgspec.Struct, forbid_unknown_fields=True):
    """A request, with its number, which is higher than that of any before it."""

    number: Number
    request: Request
    # The environments and observations that the script has dropped since its last request.
    release: list[Number] = []
