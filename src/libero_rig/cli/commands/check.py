"""`libero-rig check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from libero_rig._support.progress import status
from libero_rig.cli import options
from libero_rig.cli.output import show, writing
from libero_rig.errors import InputError, RigError
from libero_rig.suites import by_default

if TYPE_CHECKING:
    from libero_rig.studies.check import Probe, RunTime

# Building a class anew for each episode is worth a word from this long.
SLOW_BEGIN_S = 0.5


def check(
    *,
    policy: options.PolicyOptions,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    axes: options.Axes = None,
    levels: options.Levels = None,
    starts: options.Starts = options.ALL_STARTS,
    bddl: options.BddlFiles = None,
    simulation: options.Simulation,
    workers: options.Workers = None,
    picture: Annotated[
        Path, Option(metavar="FILE.png", help="Where to save the images that the policy is given.")
    ] = Path("libero-rig-check.png"),
) -> None:
    """Try a policy, show what it is given, and estimate a run's time.

    It plays the first steps of an episode, and stores no result. The estimate is for the episodes
    that the options choose.

    Examples:
        libero-rig check my_policy.py:act
        libero-rig check pi05 --server ws://127.0.0.1:8000 --starts 8
    """
    import dataclasses

    from libero_rig._support.host import usable_cores
    from libero_rig.studies.check import estimate, most_steps, probe_all

    if picture.suffix.lower() != ".png":
        raise InputError(f"{picture} isn't a PNG, which keeps every pixel. End it with .png.")
    # A policy may change the working folder.
    picture = picture.absolute()
    plan = options.plan(None, simulation, options.Machines(workers))
    manifest, settings = plan.manifest, plan.settings
    selection = options.selection(suites, tasks, axes, levels, starts, bddl)
    manifest.check(selection)
    source = policy.source(is_stored=False)
    with status("Querying the policy"), source.started() as source:
        policy_spec = source.spec
        chosen = list(selection.suites) or list(
            by_default(policy_spec.suites)[: 1 if policy_spec.single_suite else None]
        )
        policy_spec.require_suites(chosen)
        probes = list(probe_all(source, chosen, settings, plan.seed))
    _show_request(probes[0].shown, picture)
    _show_replies(probes, absolute=policy_spec.absolute)
    _show_latency(max(probe.query_s for probe in probes))

    keys = manifest.keys(dataclasses.replace(selection, suites=chosen))
    workers = workers or usable_cores()
    steps = most_steps(manifest, keys, settings)
    _show_estimate(estimate(probes, policy_spec, steps, len(keys), workers), len(keys), workers)
    if not policy_spec.is_served and probes[0].begin_s > SLOW_BEGIN_S:
        show(
            f"Each episode takes {probes[0].begin_s:.1f} s to begin. "
            "A class is built anew for each one unless it has a reset() method."
        )


def _show_request(shown: dict[str, Any], path: Path) -> None:
    import numpy as np

    from libero_rig.studies.check import flattened, picture_of

    show("The model is given:")
    for key, value in flattened(shown):
        text = f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else repr(value)
        if np.ndim(value) == 1 and len(value) <= 20:
            text += " " + _numbers(value)
        show(f"  {key}: {text}")
    if picture := picture_of(shown):
        with writing(path) as draft:
            picture.save(draft)
        show(f"Its images are saved, pixel for pixel, in {path}.")


def _show_replies(probes: list["Probe"], *, absolute: bool) -> None:
    import numpy as np

    from libero_rig.studies.symptoms import symptoms

    for probe in probes:
        actions = np.concatenate(probe.chunks)
        if not np.isfinite(actions).all():
            raise RigError(
                f"{probe.where} gave actions that aren't finite, which fail an episode. "
                "Check the model's precision and its action statistics."
            )
        show(
            f"{probe.where} on {probe.suite}: {len(probe.chunks)} valid replies of "
            f"{probe.chunk_steps:g} step{'s' * (probe.chunk_steps != 1)}, "
            f"in {probe.query_s * 1000:,.1f} ms each.",
            f"  First action ({'absolute' if absolute else 'delta'}): {_numbers(actions[0])}",
            *(f"  Warning: {s}" for s in symptoms([actions], absolute=absolute, whole=False)),
        )


def _show_latency(query_s: float) -> None:
    from libero_rig.faults.inference import AsyncInference, InferenceLatency

    show(
        "To run with that latency, paste this into a rig file. "
        f"If your arm moves while it waits, name it {AsyncInference.axis}.",
        f"  [{InferenceLatency.axis}]",
        f"  ms = {query_s * 1000:.1f}",
    )


def _show_estimate(estimate: "RunTime", episodes: int, workers: int) -> None:
    text = f"{episodes:,} episodes on {workers} workers would take {_span(estimate.total_s)}"
    if _span(estimate.batched_s) != _span(estimate.total_s):
        text += f" (down to {_span(estimate.batched_s)} with batching)"
    show(f"{text} if all ran to their time limit. Successes end sooner.")


def _numbers(values: Any) -> str:
    return f"[{' '.join(f'{value:.3f}' for value in values)}]"


def _span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"about {seconds / size:.{1 if seconds < 10 * size else 0}f} {unit}"
    return f"about {max(seconds, 1):.0f} s"
