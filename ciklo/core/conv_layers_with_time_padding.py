"""Convolutions that take and return paddings. Each lives in the module it is imported from."""

from ciklo.core.layers.depthwise import CausalDepthwiseConv2DLayer
from ciklo.core.layers.depthwise import DepthwiseConv2DLayer
from ciklo.core.layers.padded_conv import BaseConv2DLayerWithPadding
from ciklo.core.layers.padded_conv import ComputeConvOutputShape
from ciklo.core.layers.padded_conv import ComputeExplicitPaddingForCausalConv
from ciklo.core.ported.builders.convolutions import CausalConv2DLayerWithPadding
from ciklo.core.ported.builders.convolutions import CausalNormalizedDepthwiseConv2DLayer
from ciklo.core.ported.builders.convolutions import ChunkwiseDepthwiseConv2DLayer
from ciklo.core.ported.builders.convolutions import ComputeConvOutputPadding
from ciklo.core.ported.builders.convolutions import Conv2DLayerWithPadding
from ciklo.core.ported.builders.convolutions import ConvBatchNormLayer
from ciklo.core.ported.builders.convolutions import GlobalPoolingLayer
from ciklo.core.ported.builders.convolutions import NormalizedDepthwiseConv2DLayer
from ciklo.core.ported.builders.convolutions import PaddingLayer
from ciklo.core.ported.layers.plain import ActivationLayer
