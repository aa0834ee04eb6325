"""Batch-major attention and Transformers. Each lives in the module it is imported from."""

from ciklo.core.layers.attention.masks import CausalPadding
from ciklo.core.layers.attention.masks import SegmentMask
from ciklo.core.layers.attention.multi_headed import MultiHeadedAttention
from ciklo.core.layers.attention.multi_headed import MultiHeadedAttentionXL
from ciklo.core.layers.attention.multi_headed import MultiHeadedProjectionLayer
from ciklo.core.layers.attention.multi_headed import PerDimScaleLayer
from ciklo.core.layers.attention.sublayers import TransformerAttentionLayer
from ciklo.core.layers.attention.transformer import StackedTransformerLayers
from ciklo.core.layers.attention.transformer import TransformerDecoderLayer
from ciklo.core.layers.attention.transformer import TransformerLayer
