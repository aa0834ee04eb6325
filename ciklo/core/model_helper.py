"""Params of RNNs by their kind. Each name lives in the module it is imported from."""

from ciklo.core.ported.recurrent.choosing import CreateBidirectionalRNNParams
from ciklo.core.ported.recurrent.choosing import CreateUnidirectionalRNNParams
