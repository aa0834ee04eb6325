"""Batch and group normalisation. Each lives in the module it is imported from."""

from ciklo.core.layers.group_norm import GroupNormLayer
from ciklo.core.layers.normalization import BatchNormLayer
from ciklo.core.ported.layers.norms import AddingAccumulator
from ciklo.core.ported.layers.norms import BatchNormLayerNoPadding
from ciklo.core.ported.layers.norms import CategoricalBN
from ciklo.core.ported.layers.norms import ComputeMoments
