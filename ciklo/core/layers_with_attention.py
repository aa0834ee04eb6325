"""Transformer blocks, and time-major layers. Each lives in the module it is imported from."""

from ciklo.core.layers.attention.droppath import StochasticResidualLayer
from ciklo.core.layers.attention.sublayers import TransformerFeedForwardLayer
from ciklo.core.layers.attention.sublayers import TransformerMoeLayer
from ciklo.core.ported.transformer.blocks import TransformerAttentionLayer
from ciklo.core.ported.transformer.blocks import TransformerMultiSourceAttentionLayer
from ciklo.core.ported.transformer.feed_forward import HybridFeedforwardLayer
from ciklo.core.ported.transformer.feed_forward import MoEFeedforwardLayer
from ciklo.core.ported.transformer.feed_forward import TransformerShardedMoeLayer
from ciklo.core.ported.transformer.time_major import TransformerLayer
from ciklo.core.ported.transformer.time_major import TransformerWithContextLayer
