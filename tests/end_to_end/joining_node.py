"""Adds this host to a Ray cluster, as `ray start --address` does.

That command refuses to run while Ray is kept from looking for its outward address.

python joining_node.py HEAD:PORT OWN_ADDRESS
"""

import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    head, own = sys.argv[1:]
    size = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 10**8}
    options = RayParams(gcs_address=head, node_ip_address=own, **size)
    Node(options, head=False, shutdown_at_exit=False, spawn_reaper=False)
