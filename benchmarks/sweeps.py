"""Real runs that check `tolerance`, and that show how many starts a rate needs.

`python -m benchmarks.sweeps agree POLICY --out DIR --axis A...` sets `tolerance` against a dense
sweep on other starts. `... starts POLICY --out DIR --axis A --level L` shows what more starts buy.
Both resume.
"""

import argparse
import dataclasses

import numpy as np
from scipy.optimize import isotonic_regression

from libero_rig.analysis import TaskRates, rate
from libero_rig.analysis.threshold import crossing
from libero_rig.cli.output import show
from libero_rig.execution.plan import Plan, Resources
from libero_rig.execution.runner import opened
from libero_rig.manifest import Manifest, Selection
from libero_rig.policies.resolve import resolve_policy
from libero_rig.report.breaking_points import tolerances_summary
from libero_rig.spec import EpisodeKey
from libero_rig.studies.tolerance import SHARE, find_tolerances
from libero_rig.suites import DIRECTIONS, NOMINAL, Suite

# Every second size on offer, about the search's own answer: a factor of four or so in all.
SWEPT_STEPS = np.arange(-6, 7, 2)
SWEPT_STARTS, FIRST_SWEPT_START = 3, 40


def run_specs(arguments, specs):
    with opened(policy(arguments), plan(arguments)) as runner:
        return runner.run_specs(specs)


def policy(arguments):
    weights = {"weights": arguments.weights} if arguments.weights else {}
    return resolve_policy(arguments.policy, arguments=weights)


def plan(arguments):
    return Plan(arguments.out, resources=Resources(arguments.workers))


def sweep(arguments, scale, point, nominal):
    middle = np.searchsorted(scale.sizes, point.size.value if point.size else 0)
    middle = np.clip(middle, -SWEPT_STEPS[0], len(scale.sizes) - 1 - SWEPT_STEPS[-1])
    sizes, specs = scale.sizes[middle + SWEPT_STEPS], []
    for size in sizes:
        for task, turn in np.ndindex(len(Suite.tasks), SWEPT_STARTS):
            direction = (task + turn) % len(DIRECTIONS)
            key = EpisodeKey(arguments.suite, task, NOMINAL, 0, FIRST_SWEPT_START + direction)
            fault = scale.fault(size, direction)
            key = key._replace(variant=f"sweep {scale.kind.axis} {scale.magnitudes(size)}")
            specs.append(dataclasses.replace(Manifest().spec(key), faults=(fault,)))
    rows = run_specs(arguments, specs)
    rates = np.reshape([row.success for row in rows], (len(sizes), -1)).mean(1)
    falling = isotonic_regression(rates, increasing=False).x
    print("  " + "; ".join(f"{scale.label(s)}: {r:.0%}" for s, r in zip(sizes, rates, strict=True)))
    return crossing(sizes, np.r_[nominal, falling][None], SHARE)[0], len(specs)


def agree(arguments):
    selection = Selection([arguments.suite], axes=arguments.axis)
    source = policy(arguments)
    found = find_tolerances(source, selection, plan(arguments), SHARE, arguments.per_task)
    show(*tolerances_summary(found))
    for point in found.points:
        scale = point.scale
        size, episodes = sweep(arguments, scale, point, found.nominal.value)
        swept = scale.label(size) if 0 < size < np.inf else "none in range"
        print(
            f"{scale.kind.axis} {scale.side}, swept: {swept}, from {episodes} episodes", flush=True
        )


def starts(arguments):
    """The error is against all 50 starts, over random runs of neighbouring starts."""
    (axis,) = arguments.axis
    keys = [
        EpisodeKey(arguments.suite, t, axis, arguments.level, k)
        for t in Suite.tasks
        for k in Suite.starts
    ]
    specs = [Manifest().spec(key) for key in keys]
    rows = run_specs(arguments, specs)
    success = np.reshape([row.success for row in rows], (len(Suite.tasks), -1)).astype(float)
    random = np.random.default_rng(0)
    print(f"{arguments.policy}, {axis} level {arguments.level}: {success.mean():.1%}")
    for count in (1, 2, 4, 8, 16, 32, 50):
        offsets = random.integers(len(Suite.starts), size=(2000, len(Suite.tasks), 1))
        picked = success[
            np.array(Suite.tasks)[:, None], (offsets + np.arange(count)) % len(Suite.starts)
        ]
        found = rate(TaskRates.from_episodes(picked[:, None]))
        error = np.sqrt(np.mean((found.value - success.mean()) ** 2))
        print(f"{count} starts: width {np.mean(found.high - found.low):.0%}, error {error:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["agree", "starts"])
    parser.add_argument("policy")
    parser.add_argument("--weights", help="for baseline, in place of the shipped ones")
    parser.add_argument("--out", required=True)
    parser.add_argument("--suite", default="libero_object")
    parser.add_argument("--axis", action="append", required=True)
    parser.add_argument("--level", type=int, default=3)
    parser.add_argument("--per-task", type=int, default=12)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    {"agree": agree, "starts": starts}[arguments.study](arguments)


if __name__ == "__main__":
    main()
