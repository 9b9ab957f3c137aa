"""Three of the paper's findings, each with one thing changed: `python -m benchmarks.experiments`.

Every arm of an experiment has the same demonstrations, network and episodes. A part that was
stopped goes on when it is repeated.
"""

import itertools

import libero_rig
from benchmarks.reference import run_one_of, table, trained
from libero_rig import analysis
from libero_rig.analysis.phrases import points, signed, with_interval
from libero_rig.execution.plan import Plan
from libero_rig.manifest import Manifest, Selection
from libero_rig.policies.resolve import resolve_policy
from libero_rig.report.diagnostics import write_up
from libero_rig.studies.diagnostics import Subject, diagnose
from libero_rig.suites import SUITES

SUITE, STEPS, SEEDS, STARTS = "libero_spatial", 2_000, (0, 1), 8
NOMINAL = ("nominal", 0)


def absolute(out):
    """Absolute poses against deltas. The field of view should hurt both alike."""
    conditions = [
        ("action_frame", 5),
        ("actuation_gain", 5),
        ("proprio_noise", 5),
        ("camera_fov", 3),
    ]
    arms = {"Deltas": seeds(out, "usual"), "Absolute": seeds(out, "absolute", "--absolute")}
    contrast(out, arms, conditions, [SUITE], STARTS)


def state(out):
    """With the arm's state against without it. The field of view should hurt both alike."""
    conditions = [("proprio_noise", 5), ("camera_fov", 3)]
    arms = {"With": seeds(out, "usual"), "Without": seeds(out, "stateless", "--no-state")}
    contrast(out, arms, conditions, [SUITE], STARTS)


def chunks(out):
    """The shipped network, running 5 of its 20 actions against all. Worn pads should hurt alike."""
    levels, suites, starts = (2, 4, 5), SUITES[:2], 4
    arms = {f"{steps} steps": {f"steps-{steps}": {"steps": str(steps)}} for steps in (5, 20)}
    conditions = [*(("control_rate", level) for level in levels), ("gripper_pads", 5)]
    contrast(out, arms, conditions, suites, starts)
    for name, arguments in itertools.chain(*(arm.items() for arm in arms.values())):
        policy = resolve_policy("baseline", arguments=arguments)
        subject = Subject(policy, Selection(suites, levels=[4], starts=starts), Plan(out / name))
        found = write_up(diagnose("control-rate", subject))
        table([name, *found.tables[0].columns[1:]], found.tables[0].rows)
        print(found.reading[0])


def seeds(out, name, *options):
    """Return the arguments of one policy for each seed, by the name of its folder."""
    return {
        f"{name}-{seed}": trained(
            out, f"{name}-{seed}", STEPS, "--seed", seed, *options, suites=[SUITE]
        )
        for seed in SEEDS
    }


def contrast(out, arms, conditions, suites, starts):
    """Print the success of two arms, and how much more of it the second loses to each fault."""

    def rows_of(folder, arguments, axis, level):
        chosen = {"suite": suites, "axis": axis, "level": level or (), "starts": starts}
        results = libero_rig.evaluate("baseline", out / folder, arguments=arguments, **chosen)
        return [r for r in results.rows if (r.axis, r.level, r.variant) == (axis, level, "")]

    rows = {
        condition: [[rows_of(*one, *condition) for one in arm.items()] for arm in arms.values()]
        for condition in (NOMINAL, *conditions)
    }
    lines = [["Nominal", *map(success, rows[NOMINAL]), "", ""]]
    for axis, level in conditions:
        first, second = rows[axis, level]
        four = rows[NOMINAL][0], first, rows[NOMINAL][1], second
        each = [extra_loss(*([run] for run in runs)).value for runs in zip(*four, strict=True)]
        name = f"`{axis}`, {Manifest().ladders.label(axis, level)}"
        losses = points(extra_loss(*four), 0), ", ".join(signed(value, 0) for value in each)
        lines.append([name, success(first), success(second), *losses])
    table(["Success", *arms, "The second's extra loss, in points", "By seed"], lines)


def success(runs):
    return with_interval(analysis.rate(pooled(*runs)), 0)


def pooled(*runs):
    return analysis.task_rates(list(itertools.chain(*runs)))


def extra_loss(first_nominal, first, second_nominal, second):
    """A difference of two differences is twice that between two means, which is paired by task."""
    half = analysis.difference(pooled(*second_nominal, *first), pooled(*first_nominal, *second))
    return analysis.Estimate(2 * half.value, 2 * half.low, 2 * half.high)


if __name__ == "__main__":
    run_one_of([absolute, state, chunks], __doc__)
