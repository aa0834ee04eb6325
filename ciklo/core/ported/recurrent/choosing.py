"""The params of the RNN that a field of an encoder or a decoder asks for."""

from typing import Any

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.layers.recurrent import rnns
from ciklo.core.ported.recurrent import sequences


def _Kind(params: hyperparams.Params, field: str) -> str:
  owner = getattr(params, 'name', '') or 'layer_params'
  if field not in params:
    raise errors.Refused(f'{owner} has no field {field}, which says what kind of RNN it has.')
  return validation.Validator(params, owner).Choice(field, ['func', 'quasi_ifo', 'sru'])


def CreateUnidirectionalRNNParams(layer_params: hyperparams.Params, cell_params: Any) -> Any:
  """Returns the params of an `FRNN`, which runs the cell of any `unidi_rnn_type`."""
  _Kind(layer_params, 'unidi_rnn_type')
  return rnns.FRNN.Params().Set(cell=cell_params)


def CreateBidirectionalRNNParams(
  layer_params: hyperparams.Params, forward_cell_params: Any, backward_cell_params: Any
) -> Any:
  """Returns those of a `BidirectionalFRNN` if `bidi_rnn_type` is 'func', or of its quasi form."""
  is_plain = _Kind(layer_params, 'bidi_rnn_type') == 'func'
  cls = rnns.BidirectionalFRNN if is_plain else sequences.BidirectionalFRNNQuasi
  return cls.Params().Set(fwd=forward_cell_params, bak=backward_cell_params)
