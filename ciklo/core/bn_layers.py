"""Batch and group normalisation. Each lives in the module it is imported from."""

from ciklo.core.layers.group_norm import GroupNormLayer
from ciklo.core.layers.normalization import BatchNormLayer
