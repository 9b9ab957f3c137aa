"""How often a run refuses its own policy, and how small a change it catches. It needs torch.

Every trial calls `evaluate` twice on one folder, with the network of `baseline` run by torch.
Workers are threads of this process, so that hundreds of trials take minutes.
"""

import argparse
import contextlib
import itertools
import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import libero_rig
from libero_rig.execution.processes import LocalBackend
from libero_rig.learning import train
from libero_rig.learning.collect import DemoRecipe, collect
from libero_rig.learning.hdf5 import Hdf5Folder
from libero_rig.learning.samples import load_samples
from libero_rig.policies.baseline import SHIPPED, USUAL_STEPS, network
from libero_rig.policies.baseline.weights import load_weights
from libero_rig.suites import CAMERAS
from tests.in_process import ThreadWorker
from tests.policies import servers

CARD, PARAMETERS = load_weights(SHIPPED)
READINGS = ("eef_pos", "eef_quat", "joint_pos", "joint_vel", "gripper_qpos", "gripper_qvel")
PROFILE = """
protocol = "openpi"
instruction = "instruction"
image_size = 64
actions = { keys = ["actions"], gripper = "unchanged" }
images.agentview_image = { camera = "scene", flip = "none" }
images.robot0_eye_in_hand_image = { camera = "wrist", flip = "none" }
""" + "".join(f'states.robot0_{name} = ["{name}"]\n' for name in READINGS)
STARTS = 12


class Network:
    """It samples with the standard deviation `noise`, and adds `shift` to its motion."""

    image_size, suites = 64, CARD.suites

    def __init__(self, weights=PARAMETERS, dtype=torch.float32, noise=0.0, shift=0.0):
        weights = np.load(weights) if isinstance(weights, str) else weights
        self.parameters = {name: torch.tensor(weights[name]).to(dtype) for name in weights}
        self.noise, self.shift = noise, shift

    def reset(self): ...

    def act(self, observation):
        dtype = self.parameters["head"].dtype
        frames = {c: torch.tensor(observation[f"{c}_image"][None]).to(dtype) for c in CAMERAS}
        arm = torch.tensor(network.arm_features(observation)[None]).to(dtype)
        told = CARD.instructions.index(observation["instruction"])
        told = torch.tensor([told % len(self.parameters["instruction"])])
        inputs = frames | {"arm": arm, "instruction": told}
        motions, grips, _ = CARD.architecture.forward(self.parameters, train.TORCH, inputs)
        chunk = torch.column_stack([motions[0], grips[0].argmax(1) - 1])[:USUAL_STEPS].float()
        chunk[:, :6] += self.shift + self.noise * torch.randn(len(chunk), 6)
        return chunk.numpy()


class Trials:
    """Runs policies, each in one of four places, into folders of one scratch folder."""

    def __init__(self, scratch):
        self.scratch, self.random, self.queries = Path(scratch), np.random.default_rng(0), []
        (self.scratch / "profile.toml").write_text(PROFILE)

    def begin(self, place, model):
        """Fill a new folder on a task drawn at random, and return a function that resumes it."""
        suite, task = self.random.choice(CARD.suites), self.random.integers(10)
        options = {"suite": str(suite), "task": int(task), "axis": "nominal", "starts": STARTS}
        options |= {"out": tempfile.mkdtemp(dir=self.scratch), "max_seconds": 0.25, "name": "n"}
        self._run(place, model, options)

        def is_refused(other):
            self.queries.clear()
            try:
                self._run(place, other, options)
            except libero_rig.InputError as error:
                assert "holds another run" in str(error), error
                return True
            return False

        return is_refused

    def _run(self, place, model, options):
        def infer(request):
            self.queries.append(1)
            return {"actions": model.act(request)}

        with contextlib.ExitStack() as stack:
            policy, more = model, {}
            if place == "file":
                path = self.scratch / "latest.npz"
                np.savez(
                    path, **{name: values.numpy() for name, values in model.parameters.items()}
                )
                policy, more = f"{__file__}:Network", {"arguments": {"weights": str(path)}}
            elif place == "launcher":
                policy, more = "launcher", {"server": stack.enter_context(servers.launched(model))}
            elif place == "server":
                policy = self.scratch / "profile.toml"
                more = {"server": stack.enter_context(servers.openpi(infer))}
            libero_rig.evaluate(policy, **options, **more)


def last_checkpoints(scratch, count, steps=150):
    """The weights after each of a training run's last steps, where they change least."""
    collect(
        Hdf5Folder(Path(scratch, "demos")),
        [("libero_object", 0)],
        DemoRecipe(image_size=64),
        3,
        workers=1,
    )
    samples, kept = load_samples([Path(scratch, "demos")], CAMERAS), []

    def keep(optimiser, *_):
        kept.append(
            [values.detach().numpy().copy() for values in optimiser.param_groups[0]["params"]]
        )
        del kept[:-count]

    with register_optimizer_step_post_hook(keep):
        train.train(samples, train.Schedule(steps), torch.device("cpu"), Path(scratch, "last.npz"))
    names = samples.card.architecture.shapes()
    return [dict(zip(names, values, strict=True)) for values in kept]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20, help="for each row")
    count = parser.parse_args().trials
    LocalBackend.launch, LocalBackend.cores = lambda _, *given: ThreadWorker(*given), lambda _: 1
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, open(os.devnull, "w") as quiet:  # noqa: PTH123
        trials, say = Trials(scratch), lambda *cells: print(*cells, sep=" | ", flush=True)
        with contextlib.redirect_stderr(quiet):
            say("The same policy", "noise", "resumed in", "refused", "queries")
            for place, noise in itertools.product(("object", "launcher", "server"), (0.0, 0.1)):
                resumers = [trials.begin(place, Network(noise=noise)) for _ in range(count)]
                for dtype in (torch.float32, torch.bfloat16):
                    found = [
                        (r(Network(dtype=dtype, noise=noise)), len(trials.queries))
                        for r in resumers
                    ]
                    refused, queries = np.transpose(found)
                    say(place, noise, dtype, f"{refused.sum()} of {count}", queries.mean() or "")
            say("Neighbouring checkpoints", "refused")
            pairs = list(itertools.pairwise(last_checkpoints(scratch, count // 2 + 1)))
            for place in ("file", "object", "launcher", "server"):
                refused = sum(trials.begin(place, Network(a))(Network(b)) for a, b in pairs)
                say(place, f"{refused} of {len(pairs)}")
            say("A shift behind a server", "noise", "refused")
            for noise, shifts in (
                (0.0, (0.02, 0.04)),
                (0.03, (0.02, 0.04)),
                (0.1, (0.02, 0.04, 0.06)),
            ):
                resumers = [trials.begin("server", Network(noise=noise)) for _ in range(count)]
                for shift in shifts:
                    refused = sum(r(Network(noise=noise, shift=shift)) for r in resumers)
                    say(shift, noise, f"{refused} of {count}")


if __name__ == "__main__":
    main()
