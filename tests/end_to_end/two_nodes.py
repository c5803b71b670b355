"""Runs a Ray cluster of two nodes on loopback. SIGUSR1 removes the second without warning.

python two_nodes.py TEMP_DIR DASHBOARD_PORT
"""

import signal
import sys

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    scratch, port = sys.argv[1:]
    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 10**8}
    node |= {"dashboard_agent_listen_port": 0}
    cluster = Cluster()
    cluster.add_node(
        temp_dir=f"{scratch}/ray", include_dashboard=True, dashboard_port=int(port), **node
    )
    second = cluster.add_node(temp_dir=f"{scratch}/second", **node)
    signal.signal(signal.SIGUSR1, lambda *_: second.kill_all_processes(False, allow_graceful=False))
    print("ready", flush=True)
    while True:
        signal.pause()
