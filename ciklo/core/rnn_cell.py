"""Recurrent cells. Each lives in the module it is imported from."""

from ciklo.core.layers.recurrent.cells import GRUCell
from ciklo.core.layers.recurrent.cells import LayerNormalizedLSTMCellSimple
from ciklo.core.layers.recurrent.cells import LSTMCellSimple
from ciklo.core.layers.recurrent.cells import RNNCell
