"""Transformer blocks. Each lives in the module it is imported from."""

from ciklo.core.layers.attention.sublayers import TransformerFeedForwardLayer
from ciklo.core.layers.attention.sublayers import TransformerMoeLayer
