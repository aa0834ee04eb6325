"""Activation functions by name. Each lives in the module it is imported from."""

from ciklo.core.layers.activations import DimMultiplier
from ciklo.core.layers.activations import GetFlops
from ciklo.core.layers.activations import GetFn
from ciklo.core.layers.activations import GLUVariants
from ciklo.core.layers.activations import IsSupported
from ciklo.core.ported.layers.plain import ActivationLayer
