"""Gives Ray's autoscaler nodes on loopback, where a cloud would give it machines."""

import os
import tempfile
from functools import partial
from unittest.mock import patch

from ray import NodeID
from ray._private import parameter
from ray._private.parameter import RayParams
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class Loopback(FakeMultiNodeProvider):
    """A node whose raylet has died is gone, as a spot instance that was taken back is."""

    def _next_hex_node_id(self):
        return NodeID.from_random().hex()  # Ray's own differ only in their last digits.

    def _create_node_with_resources_and_labels(self, *arguments):
        """Nodes that share a folder delete each other's copy of a job's code."""
        own = tempfile.mkdtemp(prefix="", dir=os.environ["RAY_TMPDIR"])
        with self.lock, patch.multiple(parameter, RayParams=partial(RayParams, temp_dir=own)):
            super()._create_node_with_resources_and_labels(*arguments)

    def non_terminated_nodes(self, tag_filters):
        with self.lock:
            for name, entry in list(self._nodes.items()):
                if "node" in entry and "raylet" in dict(entry["node"].dead_processes()):
                    self.terminate_node(name)
            return super().non_terminated_nodes(tag_filters)
