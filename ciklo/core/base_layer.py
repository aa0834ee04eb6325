"""The base of every layer: params, children, variables and `theta`."""

from ciklo.core.model.base_layer import LAYER_WT
from ciklo.core.model.base_layer import ABCLayerMeta
from ciklo.core.model.base_layer import Accumulator
from ciklo.core.model.base_layer import BaseLayer
from ciklo.core.model.base_layer import BaseLayerMeta
from ciklo.core.model.base_layer import FPropDtype
from ciklo.core.model.base_layer import IsLayerParams
from ciklo.core.model.base_layer import Kind
from ciklo.core.model.base_layer import NestedMap
from ciklo.core.model.base_layer import Overrides
from ciklo.core.model.base_layer import RecursiveFindLayerParams
