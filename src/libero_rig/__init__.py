"""Find out which hardware and setup faults a robot policy survives.

A policy plays LIBERO's tasks while the rig changes: the robot, its cameras and its table. An axis
is one kind of fault, a level is its severity from 1 to 5, and the nominal rig has no fault. A start
is one of a task's 50 initial states.

    evaluate        scores a policy, and returns its episodes as `Outcomes`
    read_outcomes   reads `Outcomes` from run folders and other results
    Report.of       says which faults break a policy; `analysis` has the statistics alone
    make, make_vec  build a Gymnasium environment with faults, or many to train in
    RunFolder       reads a run's stored actions
    Fault           is the base class for a fault of your own

Example:
    results = libero_rig.evaluate("baseline", suite="libero_object", task=0, starts=2)
    pathlib.Path("report.html").write_text(libero_rig.Report.of(results).html(), encoding="utf-8")
"""

import importlib
from typing import TYPE_CHECKING, Any

from libero_rig._support.host import anchor_paths, refuse_windows
from libero_rig.errors import InputError, RigError

if TYPE_CHECKING:
    from libero_rig import analysis
    from libero_rig.analysis import Estimate, Method
    from libero_rig.env import make
    from libero_rig.execution.evaluate import evaluate
    from libero_rig.faults import Fault
    from libero_rig.outcomes import Outcomes
    from libero_rig.outcomes.sources import read_outcomes
    from libero_rig.report import Report
    from libero_rig.run.folder import RunFolder
    from libero_rig.vector import make_vec

refuse_windows()
anchor_paths()

__all__ = [
    "Estimate",
    "Fault",
    "InputError",
    "Method",
    "Outcomes",
    "Report",
    "RigError",
    "RunFolder",
    "analysis",
    "evaluate",
    "make",
    "make_vec",
    "read_outcomes",
]

# Each is imported on first use, because MuJoCo and Numba take most of a second.
_HOMES = {
    **dict.fromkeys(["analysis", "Estimate", "Method"], "analysis"),
    "Fault": "faults",
    "Outcomes": "outcomes",
    "Report": "report",
    "RunFolder": "run.folder",
    "evaluate": "execution.evaluate",
    "make": "env",
    "make_vec": "vector",
    "read_outcomes": "outcomes.sources",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("libero-rig")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = importlib.import_module(f"{__name__}.{_HOMES[name]}")
    return home if name == _HOMES[name] else getattr(home, name)


def __dir__() -> list[str]:
    return __all__
