"""What is stored of how an episode went. This needs neither MuJoCo nor Numba."""

from typing import Annotated, Literal, NamedTuple, get_args

import msgspec

# Of the causes that fit an episode, the first in this order is the one that is given.
Cause = Literal[
    "diverged",
    "nan_action",
    "undone",
    "misplaced",
    "dropped",
    "stalled",
    "partly_moved",
    "wrong_object",
    "missed_grasp",
    "out_of_time",
    "blocked",
    "never_reached",
    "unexplained",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)
# Stands for the cause of a failure that was stored without one, and has not been replayed.
UNKNOWN = "unknown"
# The fields of `Details` that tell of something which can happen whatever the outcome.
INCIDENTS = ("collision", "wrong_object", "toppled", "in_air")

# A stored one past this is damaged, and would overflow the means.
_Metres = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
# In metres along the world's axes: away from the robot, to its left, and up. A release has no
# height if the episode ended first, with the object still on its way down.
Offset = tuple[_Metres, _Metres, _Metres | None]


class Details(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What happened on the way. Things have their names in the scene, and "" is none."""

    # The object or joint of the goal that a failure's cause is about.
    failed_on: str = ""
    # The first thing that the robot touched, and that the task didn't call for.
    collision: str = ""
    # The first thing outside the goal that the robot lifted or operated.
    wrong_object: str = ""
    # The first object that fell over before the robot had lifted it.
    toppled: str = ""
    # Whether a success came while one of the goal's objects touched nothing but the robot.
    in_air: bool = False
    # For each object or joint of the goal, where the fingers first closed, from its top's middle.
    grasps: dict[str, Offset] = {}
    # Likewise where the hand waited, if it came near what it failed on and never closed for it.
    stops: dict[str, Offset] = {}
    # For each object of the goal, where its underside was first let go, from its target's middle.
    releases: dict[str, Offset] = {}

    def to_json(self) -> str:
        """Return the text that a run folder stores."""
        return msgspec.json.encode(self).decode()

    @staticmethod
    def from_json(text: str) -> "Details":
        """Return what a stored text holds. One that is empty or damaged holds nothing."""
        try:
            return _DECODER.decode(text)
        except (msgspec.DecodeError, TypeError):
            return Details()


_DECODER = msgspec.json.Decoder(Details)


class Account(NamedTuple):
    """How an episode went, in the fields of its `Row`."""

    # One of `CAUSES`, or "" for a success.
    failure: str
    # The most that it reached, from 0 at the start to 1 for a success.
    progress: float
    # Its `Details`, as JSON.
    details: str
