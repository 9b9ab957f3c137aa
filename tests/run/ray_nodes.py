"""Start a Ray head and a second node, write where they are to a file, and stay.

`ray start --address` can't be kept to the loopback address; Ray's own test cluster can.
"""

import json
import os
import signal
import socket
import sys
from pathlib import Path

from ray.cluster_utils import Cluster

# Left to choose their own ports, agents that start slowly take their node down.
AGENTS = ("runtime_env_agent", "metrics_agent", "dashboard_agent_listen", "metrics_export")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def node_options():
    return {"node_ip_address": "127.0.0.1"} | {f"{agent}_port": free_port() for agent in AGENTS}


cluster = Cluster(
    initialize_head=True, head_node_args=node_options() | {"include_dashboard": False}
)
second = cluster.add_node(**node_options())
found = {
    "address": cluster.address,
    "second_node": second.all_processes["raylet"][0].process.pid,
    "auth_mode": os.environ.get("RAY_AUTH_MODE", "disabled"),
}
Path("nodes.new").write_text(json.dumps(found))
Path("nodes.new").rename(sys.argv[1])
signal.pause()
