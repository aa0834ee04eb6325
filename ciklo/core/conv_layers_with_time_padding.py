"""Depthwise convolutions. Each lives in the module it is imported from."""

from ciklo.core.layers.depthwise import CausalDepthwiseConv2DLayer
from ciklo.core.layers.depthwise import DepthwiseConv2DLayer
