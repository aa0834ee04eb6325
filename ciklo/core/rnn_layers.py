"""Recurrent layers. Each lives in the module it is imported from."""

from ciklo.core.layers.recurrent.rnns import FRNN
from ciklo.core.layers.recurrent.rnns import BidirectionalFRNN
from ciklo.core.layers.recurrent.rnns import StackedFRNNLayerByLayer
