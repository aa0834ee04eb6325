"""The Conformer's blocks. Each lives in the module it is imported from."""

from ciklo.core.layers.speech.conformer import ConformerLayer
from ciklo.core.layers.speech.lconv import LConvLayer
from ciklo.core.ported.sharded.conformers import ApplyGshard
from ciklo.core.ported.sharded.conformers import GShardMoELayerParams
