"""Recurrent cells. Each lives in the module it is imported from."""

from ciklo.core.layers.recurrent.cells import GRUCell
from ciklo.core.layers.recurrent.cells import LayerNormalizedLSTMCellSimple
from ciklo.core.layers.recurrent.cells import LSTMCellSimple
from ciklo.core.layers.recurrent.stepping import RNNCell
from ciklo.core.ported.recurrent.augmented import EmbeddingAugmentedLayerNormalizedLSTMCellSimple
from ciklo.core.ported.recurrent.clipping import QuantizedLSTMCell
from ciklo.core.ported.recurrent.grouped import LSTMCellGrouped
from ciklo.core.ported.recurrent.lstms import RNN_CELL_WT
from ciklo.core.ported.recurrent.lstms import ConvLSTMCell
from ciklo.core.ported.recurrent.lstms import DoubleProjectionLSTMCell
from ciklo.core.ported.recurrent.lstms import LayerNormalizedLSTMCell
from ciklo.core.ported.recurrent.lstms import LayerNormalizedLSTMCellLean
from ciklo.core.ported.recurrent.lstms import NormalizedLSTMCellSimple
from ciklo.core.ported.recurrent.lstms import WeightNormalizedLSTMCellSimple
from ciklo.core.ported.recurrent.pooling import QRNNPoolingCell
from ciklo.core.ported.recurrent.pooling import SRUCell
