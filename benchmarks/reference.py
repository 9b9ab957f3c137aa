"""Makes `baseline` and measures it: `python -m benchmarks.reference PART`.

Everything is kept in the folder `--out`, so a part that was stopped goes on when it is repeated.
"""

import argparse
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

import libero_rig
from libero_rig import analysis
from libero_rig.analysis.phrases import points, signed, with_interval
from libero_rig.episode import Episode
from libero_rig.execution.pool import parallel_map
from libero_rig.learning.demos import shifted
from libero_rig.manifest import Manifest, Selection
from libero_rig.policies.play import play
from libero_rig.policies.resolve import resolve_policy
from libero_rig.suites import LEVELS, SUITES, Suite
from libero_rig.tasks.scene import load_scene

SMALL = "--noise 0.2 --image-size 64 --every 5"
# By folder: how its starts are drawn, and the tries for each task of a suite.
DEMONSTRATIONS = {
    "wide": ("--scatter 4", dict(zip(SUITES, (40, 40, 40, 80), strict=True))),
    "near": ("--scatter 2 --seed 1", {"libero_spatial": 70, "libero_goal": 70, "libero_10": 70}),
}
STEPS = 5_000
SCATTER_M, SCATTERED_STARTS = 0.04, 8


def command(*words):
    subprocess.run([sys.executable, "-m", "libero_rig", *map(str, words)], check=True)


@cache
def collected(out, folder, suite):
    """Collect one suite's demonstrations unless that is done, and return where they are."""
    starts, tries = DEMONSTRATIONS[folder]
    drawn = f"--suite {suite} --tries {tries[suite]} {starts} {SMALL}".split()
    command("collect", "--out", out / folder, *drawn)
    return out / folder / suite


def trained(out, name, steps, *options, suites=SUITES):
    """Collect and train unless that is done, and return the arguments that give the policy."""
    if not (weights := out / f"{name}.npz").exists():
        folders = [
            collected(out, folder, suite)
            for folder, (_, tries) in DEMONSTRATIONS.items()
            for suite in suites
            if suite in tries
        ]
        command("train", *folders, "--steps", steps, "--out", weights, *options)
    return {"weights": str(weights)}


def table(columns, rows):
    print(f"\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")


def weights(out):
    """Train a policy like the shipped one. The other parts measure the shipped one."""
    trained(out, "baseline", STEPS)


def twin(out):
    """`baseline` beside the same training with no cameras, on LIBERO's starts and on moved ones."""
    arms = {"baseline": {}, "twin": trained(out, "twin", STEPS, "--no-cameras")}
    usual, moved = [], []
    for name, arguments in arms.items():
        results = libero_rig.evaluate("baseline", out / name, axis="nominal", arguments=arguments)
        usual.append(analysis.task_rates([row for row in results.rows if row.axis == "nominal"]))
        moved.append(on_moved_starts(resolve_policy("baseline", arguments=arguments)))
    pairs = {
        f"`{suite}`": [r[index : index + 1] for r in usual] for index, suite in enumerate(SUITES)
    }
    pairs |= {"All four": usual, "All four, with the scene moved": moved}
    rows = [
        [name, *(with_interval(analysis.rate(r)) for r in pair), points(analysis.difference(*pair))]
        for name, pair in pairs.items()
    ]
    table(["Nominal success", "`baseline`", "Blind twin", "Difference, in points"], rows)
    for suite in SUITES:
        away_cm = 100 * np.concatenate([strays_m(suite, task) for task in Suite.tasks])
        print(
            f"{suite}: objects start {away_cm.mean():.1f} cm, and at most {away_cm.max():.1f}, off."
        )


def strays_m(suite, task):
    """How far each object that the goal moves lies, at each start, from its own mean place."""
    scene, distances_m = load_scene(suite, task), [np.empty(0)]
    for item in {
        predicate.item for predicate in scene.description.goal if hasattr(predicate, "item")
    }:
        body = scene.model.body(scene.description.items[item].body)
        x = 1 + scene.model.jnt_qposadr[body.jntadr[0]]
        places_m = scene.starts[:, x : x + 2]
        distances_m.append(np.linalg.norm(places_m - places_m.mean(axis=0), axis=1))
    return np.concatenate(distances_m)


def on_moved_starts(policy):
    keys = Manifest().keys(Selection(axes=["nominal"], starts=SCATTERED_STARTS))
    successes = np.zeros((len(SUITES), len(Suite.tasks)))
    for key, success in parallel_map(partial(succeeds_when_moved, policy), keys):
        successes[SUITES.index(key.suite), key.task] += success
    return analysis.TaskRates.from_counts(successes, SCATTERED_STARTS)


def succeeds_when_moved(policy, key):
    spec = Manifest().spec(key, policy.spec.settings())
    spec = replace(spec, state=load_scene(*key.task_id).starts[key.start])
    random = np.random.default_rng([SUITES.index(key.suite), key.task, key.start])
    episode = Episode(shifted(spec, *random.uniform(-SCATTER_M, SCATTER_M, 2).tolist()))
    play(policy, episode)
    return episode.success


def profile(out):
    """All 210 conditions from four starts: rates, causes, the order of axes and LIBERO-10's gap."""
    results = libero_rig.evaluate("baseline", out / "profile", starts=4)
    command("report", out / "profile", "--html", out / "profile.html", "--figures", out / "figures")
    panels = {level: analysis.balance(results, levels=[level]) for level in LEVELS}
    ranks = {n: {r.axis: r for r in analysis.rank_axes(panel)} for n, panel in panels.items()}
    rows = []
    for axis in panels[1].axes:
        failures = [row.failure for row in results.rows if row.axis == axis and not row.success]
        causes = [f"`{c}` {n / len(failures):.0%}" for c, n in Counter(failures).most_common(3)]
        rates = [f"{100 * ranks[level][axis].rate.value:.0f}" for level in LEVELS]
        rows.append([f"`{axis}`", *rates, str(len(failures)), ", ".join(causes)])
    table(["Success, %", *(f"L{level}" for level in LEVELS), "Failures", "Main causes"], rows)
    print("\nNominal:", with_interval(results.rate(axis="nominal")))
    print("Causes:", Counter(row.failure for row in results.rows if not row.success).most_common())
    for level, panel in panels.items():
        gap, pooled = analysis.long_suite_gap(panel), with_interval(results.rate(level=level))
        print(f"\nLevel {level}: {pooled}. LIBERO-10: {signed(gap.mean_gap)}, p = {gap.p:.3f}.")
        print(
            "Losses:", ", ".join(f"{axis} {points(r.loss, 0)}" for axis, r in ranks[level].items())
        )


def run_one_of(parts, description):
    parser = argparse.ArgumentParser(description=description)
    parts = {part.__name__: part for part in parts}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", type=Path, default=Path("runs/reference"))
    given = parser.parse_args()
    parts[given.part](given.out)


if __name__ == "__main__":
    run_one_of([weights, twin, profile], __doc__)
