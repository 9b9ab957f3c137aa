"""The benchmark's fixed dimensions."""

# Simulated seconds per episode: the 220, 280, 300 and 520 steps of most published results.
BUDGET_S = {"libero_spatial": 11.0, "libero_object": 14.0, "libero_goal": 15.0, "libero_10": 26.0}
SUITES = tuple(BUDGET_S)
TASKS = range(10)
STARTS = range(50)
LEVELS = range(1, 6)
DIRECTIONS = range(8)

# The unperturbed rig is this axis, at level 0.
NOMINAL = "nominal"
NOMINAL_HZ = 20.0

SCENE_CAMERA = "agentview"
WRIST_CAMERA = "robot0_eye_in_hand"
CAMERAS = (SCENE_CAMERA, WRIST_CAMERA)

# A suite's name and the task's number in it.
TaskId = tuple[str, int]
ALL_TASKS: tuple[TaskId, ...] = tuple((suite, task) for suite in SUITES for task in TASKS)
