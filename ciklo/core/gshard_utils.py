"""Lingvo's way to cut tensors over a `device_mesh`."""

from ciklo.core.ported.sharded.meshes import GetNonPod2dMesh
from ciklo.core.ported.sharded.meshes import GetVarSharding
from ciklo.core.ported.sharded.meshes import LoadSpm
from ciklo.core.ported.sharded.meshes import MeshSplit
from ciklo.core.ported.sharded.meshes import Replicate
from ciklo.core.ported.sharded.meshes import ReshapeDim
from ciklo.core.ported.sharded.meshes import Split
from ciklo.core.ported.sharded.meshes import TensorShardingSpec
from ciklo.core.ported.sharded.meshes import ZigzagOrderOnDeviceMesh
