"""Transformer blocks, and time-major layers. Each lives in the module it is imported from."""

from ciklo.core.layers.attention.droppath import StochasticResidualLayer
from ciklo.core.layers.attention.sublayers import TransformerFeedForwardLayer
from ciklo.core.layers.attention.sublayers import TransformerMoeLayer
from ciklo.core.ported.transformer.adapted import TransformerLayerWithMultitaskAdapters
from ciklo.core.ported.transformer.blocks import TransformerAttentionLayer
from ciklo.core.ported.transformer.blocks import TransformerMultiSourceAttentionLayer
from ciklo.core.ported.transformer.conditional import CCTAttentionLayer
from ciklo.core.ported.transformer.conditional import CCTFeedForwardLayer
from ciklo.core.ported.transformer.evolved import EvolvedTransformerBaseLayer
from ciklo.core.ported.transformer.evolved import EvolvedTransformerDecoderBranchedConvsLayer
from ciklo.core.ported.transformer.evolved import EvolvedTransformerDecoderLayer
from ciklo.core.ported.transformer.evolved import EvolvedTransformerEncoderBranchedConvsLayer
from ciklo.core.ported.transformer.evolved import EvolvedTransformerEncoderLayer
from ciklo.core.ported.transformer.feed_forward import HybridFeedforwardLayer
from ciklo.core.ported.transformer.feed_forward import MoEFeedforwardLayer
from ciklo.core.ported.transformer.feed_forward import ReshapedTransformerFeedForwardLayer
from ciklo.core.ported.transformer.feed_forward import TransformerShardedMoeLayer
from ciklo.core.ported.transformer.summarising import SelfAttentiveLayer
from ciklo.core.ported.transformer.summarising import StyleLayer
from ciklo.core.ported.transformer.time_major import TransformerLayer
from ciklo.core.ported.transformer.time_major import TransformerWithContextLayer
