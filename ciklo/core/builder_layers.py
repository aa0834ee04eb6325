"""Layers that are made of other layers. Each lives in the module it is imported from."""

from ciklo.core.layers.stacks import RepeatLayer
from ciklo.core.layers.stacks import Stack
from ciklo.core.ported.builders.containers import BatchParallelLayer
from ciklo.core.ported.builders.containers import BranchLayer
from ciklo.core.ported.builders.containers import ParallelLayer
from ciklo.core.ported.builders.containers import RematerializationLayer
from ciklo.core.ported.builders.containers import SequentialLayer
from ciklo.core.ported.builders.containers import UnarySequentialLayer
from ciklo.core.ported.builders.copies import ParallelRepeatLayer
from ciklo.core.ported.builders.copies import SoftCondLayer
from ciklo.core.ported.builders.graph import GraphLayer
from ciklo.core.ported.builders.graph import GraphSignature
from ciklo.core.ported.builders.graph import GraphTensors
from ciklo.core.ported.builders.simple import ArgIndexLayer
from ciklo.core.ported.builders.simple import BiasLayer
from ciklo.core.ported.builders.simple import ConcatLayer
from ciklo.core.ported.builders.simple import CreateNestedMapLayer
from ciklo.core.ported.builders.simple import FirstNLayer
from ciklo.core.ported.builders.simple import FnLayer
from ciklo.core.ported.builders.simple import LinearLayer
from ciklo.core.ported.builders.simple import MapLayer
from ciklo.core.ported.builders.simple import PrintShapeLayer
from ciklo.core.ported.builders.simple import ReshapeLayer
from ciklo.core.ported.builders.simple import SliceHelper
from ciklo.core.ported.builders.simple import SliceLayer
