"""Further layers that run cells over time. Tensors are time-major."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.layers import quantizable
from ciklo.core.layers.recurrent import cells
from ciklo.core.layers.recurrent import rnns
from ciklo.core.model import base_layer
from ciklo.core.ported.recurrent import pooling


def RefusePacking(check: validation.Validator, params: hyperparams.Params) -> None:
  """Raises UserError if `packed_input` is set."""
  if params.packed_input:
    check.Fail('packed_input', 'False, since this layer takes no segment_id')


def _DeclareLength(p: hyperparams.Params) -> None:
  carried.Hints(p, 'The steps are a loop, which runs at any length.', sequence_length=0)


class IdentitySeqLayer(base_layer.BaseLayer):
  """Stands in for a stack of RNNs, and does nothing."""

  def zero_state(self, theta: NestedMap, batch_size: int) -> NestedMap:
    """Returns an empty state."""
    return NestedMap()

  def FPropFullSequence(self, theta: NestedMap, inputs: Any, paddings: Any) -> Any:
    """Returns `inputs`."""
    return inputs


class RNN(rnns.FRNN):
  """An `FRNN` for which a list of inputs, or of paddings, has one item for each step."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    _DeclareLength(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    RefusePacking(self.check, params)

  def FProp(  # type: ignore[override]
    self, theta: NestedMap, inputs: Any, paddings: Any, state0: NestedMap | None = None
  ) -> tuple[tf.Tensor, NestedMap]:
    inputs, paddings = map(tf.convert_to_tensor, (inputs, paddings))
    return super().FProp(theta, inputs, paddings, state0)


class _Unpacked(rnns.BidirectionalFRNN):
  """Two directions, whose layers need not take a `segment_id`."""

  def __init__(self, params: hyperparams.Params) -> None:
    RefusePacking(validation.Validator(params, params.name), params)
    super().__init__(params)

  def _Joined(self, theta: NestedMap, forwards: Any, backwards: Any, paddings: Any) -> tf.Tensor:
    first, _ = self.fwd_rnn.FProp(theta.fwd_rnn, forwards, paddings)
    second, _ = self.bak_rnn.FProp(theta.bak_rnn, backwards, paddings)
    return tf.concat([first, second], -1)


class BidirectionalRNN(_Unpacked):
  """An `RNN` in each direction."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    _DeclareLength(p)
    return p.Set(rnn=RNN.Params())

  def FProp(self, theta: NestedMap, inputs: Any, paddings: Any) -> tf.Tensor:  # type: ignore[override]
    """Takes the arguments of `RNN`, and returns [time, batch, the channels of both]."""
    return self._Joined(theta, inputs, inputs, paddings)


class BidirectionalFRNNQuasi(_Unpacked):
  """A pooling cell in each direction, each with an input of its own."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    cell = pooling.QRNNPoolingCell
    return super().Params().Set(fwd=cell.Params(), bak=cell.Params())

  def FProp(self, theta: NestedMap, inputs: Any, paddings: Any) -> tf.Tensor:  # type: ignore[override]
    """Maps a pair of [time, batch, channels] to [time, batch, the channels of both cells]."""
    return self._Joined(theta, inputs[0], inputs[1], paddings)


class BidirectionalRNNV2(rnns.Rnn):
  """Has a `BidirectionalRNN` as `brnn`, and takes the arguments of a `BidirectionalFRNN`."""

  NAMES_ITS_VARIABLES = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('fwd', cells.LSTMCellSimple.Params(), 'The cell that runs forwards.')
    p.Define('bak', cells.LSTMCellSimple.Params(), 'The cell that runs backwards.')
    _DeclareLength(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    RefusePacking(self.check, params)
    self.CreateChild('brnn', BidirectionalRNN.Params().Set(fwd=params.fwd, bak=params.bak))

  def FProp(self, theta: NestedMap, inputs: Any, paddings: tf.Tensor) -> tf.Tensor:
    """Returns [time, batch, the channels of both cells]."""
    return self.brnn.FProp(theta.brnn, tf.concat(tf.nest.flatten(inputs), -1), paddings)


class StackedBiFRNNLayerByLayer(rnns.StackedRNNBase, quantizable.QuantizableLayer):
  """A stack of two-way RNNs. Each cell after the first takes the outputs of both before it."""

  NAMES_ITS_VARIABLES = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('frnn_tpl', rnns.BidirectionalFRNN.Params(), 'Template of the layers.')
    carried.Quantisation(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    RefusePacking(self.check, params)
    own, layers = self._SizedCells(2), []
    for i, cell in enumerate(own):
      if i:
        cell.num_input_nodes = 2 * own[i - 1].num_output_nodes
      fwd, bak = (cell.Copy().Set(name=f'{way}_rnn_{i}') for way in 'fb')
      layers.append(params.frnn_tpl.Copy().Set(name=f'bidi_rnn_{i}', fwd=fwd, bak=bak))
    self._CheckWidths(own, 2)
    self.CreateChildren('rnn', layers)
    self.CreateChild('dropout', params.dropout)
    self.TrackQActs('residual')

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> tf.Tensor:
    """Maps [time, batch, channels] and [time, batch, 1] to [time, batch, channels]."""
    x = self._CastToFPropDtype(inputs)
    for i, rnn in enumerate(self.rnn):
      x = self._AfterLayer(theta, i, x, rnn.FProp(theta.rnn[i], x, paddings))
    return x

  def FPropFullSequence(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor
  ) -> tf.Tensor:
    """Is `FProp`."""
    return self.FProp(theta, inputs, paddings)
