"""The arguments of stock's `OffScreenRenderEnv`, checked."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from libero_rig.errors import InputError, RigError, require_index
from libero_rig.render import IMAGE_SIZES
from libero_rig.suites import CAMERAS, NOMINAL_HZ

# Arguments that we take at these values alone.
FIXED = {
    "robots": (["Panda"],),
    "controller": ("OSC_POSE",),
    "gripper_types": ("default", ["default"], "PandaGripper"),
    "env_configuration": ("default",),
    "has_renderer": (False,),
    "render_collision_mesh": (False,),
    "render_visual_mesh": (True,),
    "renderer": ("mujoco", "default"),
    "renderer_config": (None,),
    "use_object_obs": (True,),
}
# These change nothing that a script can see in stock either.
IGNORED = ("render_camera", "render_gpu_device_id", "reward_shaping", "use_latch")
SEGMENTATIONS = ("instance", "class")
# More than any scene has, and few enough for one reply to describe.
CameraNames = Annotated[list[str], msgspec.Meta(max_length=32)]


class Unsupported(RigError):
    """The script wants a part of stock LIBERO that we lack."""

    def __init__(self, what: str, instead: str = "Run this script on stock LIBERO.") -> None:
        super().__init__(f"libero-rig's LIBERO has no {what}. {instead}")


class JointNoise(msgspec.Struct, frozen=True):
    """What a reset adds to the arm's joint angles, in radians."""

    type: Literal["gaussian", "uniform"] = "gaussian"
    magnitude: Annotated[float, msgspec.Meta(ge=-1, le=1)] | None = 0.0


class Camera(NamedTuple):
    """One camera of a script's environment, and which images it gives beside the colour one."""

    name: str
    # Height, then width.
    size: tuple[int, int]
    has_depth: bool
    segmentations: list[str]


class EnvOptions(msgspec.Struct, frozen=True):
    """What a script has asked of one environment, under stock's names and with its defaults."""

    # Sensors are sampled one substep before a step ends, so a step needs two.
    control_freq: Annotated[float, msgspec.Meta(ge=1, le=250)] = NOMINAL_HZ
    horizon: float = 1000
    ignore_done: bool = False
    hard_reset: bool = True
    initialization_noise: JointNoise | Literal["default"] | None = None
    reward_scale: float | None = 1.0
    use_camera_obs: bool = True
    has_offscreen_renderer: bool = True
    camera_names: str | CameraNames = msgspec.field(default_factory=lambda: list(CAMERAS))
    camera_heights: int | list[int] = 128
    camera_widths: int | list[int] = 128
    camera_depths: bool | list[bool] = False
    camera_segmentations: str | list[str | list[str] | None] | None = None

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> "EnvOptions":
        """Return the options that these keyword arguments give, or refuse the first we lack."""
        for name, value in arguments.items():
            if name in FIXED and value not in FIXED[name]:
                raise Unsupported(f"{name}={value!r:.80}", f"It has {name}={FIXED[name][0]!r}.")
            if name not in (*FIXED, *IGNORED, *cls.__struct_fields__):
                raise Unsupported(f"environment argument {name!r:.80}")
        try:
            return msgspec.convert(arguments, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"The environment's arguments can't be used: {error}.") from error

    @property
    def joint_noise(self) -> JointNoise:
        """The noise on the arm's first pose, whichever way it was given."""
        noise = self.initialization_noise
        return JointNoise(magnitude=0.02) if isinstance(noise, str) else noise or JointNoise()

    def cameras(self) -> list[Camera]:
        """Return the cameras whose images are in an observation."""
        if not self.use_camera_obs:
            return []
        names = _listed(self.camera_names)
        segmentations: Any = self.camera_segmentations
        # A flat list is every camera's kinds, and a list of lists gives each camera its own.
        if not any(isinstance(kinds, list) for kinds in _listed(segmentations)):
            segmentations = [segmentations] * len(names)
        cameras = []
        for index, name in enumerate(names):
            height = _one_of("camera_heights", self.camera_heights, index)
            width = _one_of("camera_widths", self.camera_widths, index)
            asked = _listed(_one_of("camera_segmentations", segmentations, index))
            kinds = list(dict.fromkeys(filter(None, asked)))
            for kind in set(kinds) - set(SEGMENTATIONS):
                raise Unsupported(f"segmentation by {kind!r:.80}", "Use 'instance' or 'class'.")
            has_depth = _one_of("camera_depths", self.camera_depths, index)
            cameras.append(Camera(name, image_size(height, width), has_depth, kinds))
        return cameras


def image_size(height: int, width: int) -> tuple[int, int]:
    """Return the height and the width, if the renderer can draw an image of that size."""
    return (
        require_index("image height", height, IMAGE_SIZES),
        require_index("image width", width, IMAGE_SIZES),
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _one_of(argument: str, values: Any, camera: int) -> Any:
    if not isinstance(values, list):
        return values
    if camera >= len(values):
        raise InputError(f"`{argument}` is too short. Give one value, or one for each camera.")
    return values[camera]
