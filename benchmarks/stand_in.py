"""A model that costs a fixed delay for each batch and no CPU, and its servers.

python -m benchmarks.stand_in PROTOCOL DELAY_S BATCH_SIZE LOG
"""

import os
import sys
import time

import numpy as np

CHUNK_STEPS = 8
# Clear of the furniture, where steps are cheapest and a client's own cost shows most.
CENTRE_X_M, RADIUS_M = -0.2, 0.05


def circle(position):
    """Keeps the hand going round, so that every frame differs from the last."""
    angle = np.arctan2(position[1], position[0] - CENTRE_X_M) + 1.0
    target = np.array([CENTRE_X_M, 0]) + RADIUS_M * np.array([np.cos(angle), np.sin(angle)])
    return np.tile([*(8 * (target - position[:2])), 0, 0, 0, 0, -1], (CHUNK_STEPS, 1))


def note_queries(log, count):
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, np.full(count, time.time()).tobytes())
    os.close(descriptor)


def in_worker(observation, log: str):
    """The simulator alone: the same frames and actions, with no server."""
    observation["agentview_image"], observation["robot0_eye_in_hand_image"]
    note_queries(log, 1)
    return circle(observation["robot0_eef_pos"])


def serve(protocol, delay_s, batch_size, log):
    def answer(positions):
        due = time.perf_counter() + delay_s
        chunks = [circle(position) for position in positions]
        note_queries(log, len(chunks))
        time.sleep(max(0.0, due - time.perf_counter()))
        return chunks

    {"launcher": _launcher, "vla-eval": _vla_eval, "pi05": _openpi}[protocol](answer, batch_size)


def _launcher(answer, size):
    from libero_rig.policies import launcher

    class Policy:
        batch_size = size

        def act_batch(self, observations):
            return answer([observation["robot0_eef_pos"] for observation in observations])

    server = launcher.Server(launcher.Model(Policy, {}), {}, "127.0.0.1", 0)
    print(server.url, flush=True)
    server.calls.run()


def _vla_eval(answer, size):
    import vla_eval
    from vla_eval.model_servers.predict import PredictModelServer

    class Server(PredictModelServer):
        def predict_batch(self, requests, contexts):
            return [{"actions": chunk} for chunk in answer([r["states"] for r in requests])]

        def get_observation_params(self):
            return {"send_wrist_image": True, "send_state": True}

    with vla_eval.serve_background(Server(chunk_size=CHUNK_STEPS, max_batch_size=size)) as server:
        print(server.url, flush=True)
        sys.stdin.read()


def _openpi(answer, _):
    from libero_rig.policies.launcher import Batcher
    from tests.policies.servers import openpi

    ask = Batcher(answer, 1)
    with openpi(lambda request: {"actions": ask(request["observation/state"])}) as url:
        print(url, flush=True)
        ask.run()


if __name__ == "__main__":
    serve(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
