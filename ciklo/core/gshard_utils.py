"""Lingvo's way to cut an activation over a `device_mesh`."""

from ciklo.core.state.sharding import MeshSplit
