"""Recurrent layers. Each lives in the module it is imported from."""

from ciklo.core.layers.recurrent.rnns import FRNN
from ciklo.core.layers.recurrent.rnns import BidirectionalFRNN
from ciklo.core.layers.recurrent.rnns import GeneratePackedInputResetMask
from ciklo.core.layers.recurrent.rnns import StackedFRNNLayerByLayer
from ciklo.core.layers.recurrent.rnns import StackedRNNBase
from ciklo.core.ported.recurrent.attending import FRNNWithAttention
from ciklo.core.ported.recurrent.multi_source import MultiSourceFRNNWithAttention
from ciklo.core.ported.recurrent.sequences import RNN
from ciklo.core.ported.recurrent.sequences import BidirectionalFRNNQuasi
from ciklo.core.ported.recurrent.sequences import BidirectionalRNN
from ciklo.core.ported.recurrent.sequences import BidirectionalRNNV2
from ciklo.core.ported.recurrent.sequences import IdentitySeqLayer
from ciklo.core.ported.recurrent.sequences import StackedBiFRNNLayerByLayer
