"""Plants failures and offsets on all four suites, and counts how many are found as they were made.

python -m benchmarks.failures [--start K]         one start of each task, in about 2 minutes
python -m benchmarks.failures --labelled WEIGHTS  60 real failures, against a model's labels
python -m benchmarks.failures --time              what finding the causes adds to an episode's time
"""

import argparse
import csv
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks import planted
from libero_rig.analysis.accounts import Accounts
from libero_rig.analysis.failures import breakdown
from libero_rig.episode import Episode, begin_episode
from libero_rig.failures.monitor import Monitor
from libero_rig.manifest import Manifest
from libero_rig.policies.play import play
from libero_rig.policies.resolve import resolve_policy
from libero_rig.spec import EpisodeKey, Settings
from libero_rig.suites import KNOWN_SUITES, SUITES

LABELS = Path(__file__).with_name("model_labelled_failures.csv")
OFFSETS = [
    ("grasp", planted.close_aside, (0, 0, 0.03)),
    ("grasp", planted.close_aside, (-0.02, 0.015, 0.04)),
    ("stop", planted.stop_aside, (0.01, -0.02, 0.06)),
    ("release", planted.put_aside, (-0.03, 0.02, 0.03)),
]


def nominal_keys(suite, start):
    return [EpisodeKey(suite, task, "nominal", 0, start) for task in KNOWN_SUITES[suite].tasks]


def attempt(key, script, steps=None, **arguments):
    try:
        return planted.play(key, script, steps, **arguments)
    except planted.DoesNotApply:
        return None


def planted_causes(nominal):
    """Yield each planted cause with its episode's row. A plant that didn't fail is left out."""
    share = np.random.default_rng([nominal.task, nominal.start]).uniform(0.2, 0.95)
    for cause, scripts in planted.SCRIPTS.items():
        steps = round(share * nominal.steps) if cause == "out_of_time" else None
        for script in scripts:
            if (row := attempt(nominal.key, script, steps)) and not row.success:
                yield cause, script.__name__, row


def accuracy(start):
    right, made = Counter(), Counter()
    for suite in SUITES:
        nominal = [planted.play(key, planted.solve) for key in nominal_keys(suite, start)]
        for cause, script, row in (found for twin in nominal for found in planted_causes(twin)):
            made.update([(cause, suite), cause, suite, "all"])
            right.update([(cause, suite), cause, suite, "all"] * (row.failure == cause))
            if row.failure != cause:
                print(f"{row.key}: {script} planted {cause}, found {row.failure}", flush=True)
        for event, script, offset_m in OFFSETS:
            rows = [attempt(row.key, script, offset_m=offset_m) for row in nominal]
            miss = getattr(
                breakdown(Accounts([row for row in rows if row]), Accounts(nominal)), event
            )
            found = np.array([miss.x_m.value, miss.y_m.value, miss.z_m.value])
            # A height is NaN where the nominal episode ends before it lets go.
            error_mm = 1000 * np.linalg.norm(np.nan_to_num(found - offset_m))
            print(f"{suite}, {event} off by {offset_m} m in {miss.episodes} episodes:", end=" ")
            print(f"found {found.round(4)}, which is {error_mm:.1f} mm away", flush=True)
    print("| Planted |", " | ".join(SUITES), "| All |")
    for cause in planted.SCRIPTS:
        cells = [*((cause, suite) for suite in SUITES), cause]
        print(f"| `{cause}` |", *(f"{right[c]} of {made[c]} |" if made[c] else "|" for c in cells))
    print("| All |", *(f"{right[cell]} of {made[cell]} |" for cell in (*SUITES, "all")))


def agreement(weights):
    """Play the episodes that were labelled from their frames. On another CPU, some may differ."""
    policy, pairs = resolve_policy("baseline", arguments={"weights": weights}), Counter()
    for line in csv.DictReader(LABELS.read_text().splitlines()):
        *name, label = (int(cell) if cell.isdigit() else cell for cell in line.values())
        spec = Manifest().spec(EpisodeKey(*name), Settings(image_size=64))
        # They were played with the first release's rounding.
        monitor = Monitor(episode := Episode(spec, narrows=False))
        play(policy, episode, after_step=monitor.after_step)
        pairs[label, monitor.account().failure or "success"] += 1
    for (label, found), count in pairs.most_common():
        print(f"{count} labelled {label}, found {found}")
    print(f"{sum(n for (a, b), n in pairs.items() if a == b)} of {pairs.total()} agree")


def cost():
    """Both parts are timed within the same episodes, so the machine's load falls on both alike."""
    for name, settings, suites in (
        ("scripted", Settings(cameras=()), SUITES),
        ("baseline", Settings(image_size=64), SUITES),
    ):
        policy, spent = resolve_policy(name), Counter()

        def timed(work, *arguments, spent=spent):
            began = time.thread_time()
            result = work(*arguments)
            spent["monitor"] += time.thread_time() - began
            return result

        for start in (0, 1):
            # The first round loads the scenes and the kernels.
            spent.clear()
            began = time.thread_time()
            for key in (key for suite in suites for key in nominal_keys(suite, start)[::3]):
                episode = begin_episode(Manifest().spec(key, settings))
                monitor = timed(Monitor, episode)
                play(policy, episode, after_step=lambda m=monitor: timed(m.after_step))
                timed(monitor.account)
                spent["episodes"] += 1
            total_s = time.thread_time() - began
        each_ms = 1000 * spent["monitor"] / spent["episodes"]
        print(f"{name}: {each_ms:.1f} ms an episode, {spent['monitor'] / total_s:.1%} of its time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=7)
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--labelled", metavar="WEIGHTS", help="those of release 0.1.0")
    given = parser.parse_args()
    cost() if given.time else agreement(given.labelled) if given.labelled else accuracy(given.start)
