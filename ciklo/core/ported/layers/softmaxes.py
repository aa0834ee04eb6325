"""Further output layers.

Their `XentLossFromLogits` returns each position's loss and argmax, as Lingvo's does.
"""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.layers import quantizable
from ciklo.core.layers import softmax
from ciklo.core.ported.utils import losses
from ciklo.core.state import weight_init
from ciklo.core.tensors import shapes


def _DefineFocus(p: hyperparams.Params) -> None:
  p.Define('focal_loss_alpha', None, "If set, a factor on each class's loss: [num_classes].")
  p.Define('focal_loss_gamma', None, "If set, a class's loss is multiplied by (1 - chance)^this.")


def WithArgmax(loss: tf.Tensor, logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns a loss for each position, and its likeliest class, both without the classes' axis."""
  return tf.reshape(loss, shapes.GetShape(logits)[:-1]), tf.argmax(logits, -1)


class _Focused(softmax.SoftmaxLayer):
  def XentLossFromLogits(
    self,
    theta: NestedMap,
    logits: tf.Tensor,
    class_weights: Any,
    class_ids: Any = None,
    class_probabilities: Any = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Scores logits [..., num_classes] against labels, or distributions if those are given."""
    p = self.params
    focus = {'alpha': p.focal_loss_alpha, 'gamma': p.focal_loss_gamma}
    rows = tf.reshape(logits, [-1, p.num_classes])
    if p.focal_loss_alpha is None and not p.focal_loss_gamma:
      loss, _ = self._CrossEntropy(logits, class_weights, class_ids, class_probabilities)
    elif class_probabilities is None:
      ids, valid = self._Labels(class_ids, class_weights)
      loss = tf.where(valid, losses.SoftmaxCrossEntropyFocalLoss(rows, ids, **focus), float('nan'))
    else:
      targets = tf.cast(tf.reshape(class_probabilities, [-1, p.num_classes]), rows.dtype)
      loss = losses.SoftmaxCrossEntropyFocalLoss(rows, label_probs=targets, **focus)
    return WithArgmax(loss, logits)


class _OwnLoss(softmax.SimpleFullSoftmax):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Hints(p, softmax.WHOLE, chunk_size=0)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('label_smoothing', [0])


class FocalFullSoftmax(_Focused, _OwnLoss):
  """A softmax whose loss dwells on the labels that it finds unlikely (Lin et al., 2017)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    _DefineFocus(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if params.num_sampled and (params.focal_loss_gamma or params.focal_loss_alpha is not None):
      self.check.Fail('num_sampled', '0 with a focal loss')


class SimpleFullSigmoidCrossEntropy(_OwnLoss):
  """Scores each class on its own, so that several may hold at once."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('reduction', 'sum', "How the classes' losses are joined: 'sum' or 'mean'.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('reduction', ['sum', 'mean'])
    self.check.Choice('num_sampled', [0])

  def XentLossFromLogits(
    self,
    theta: NestedMap,
    logits: tf.Tensor,
    class_weights: Any,
    class_ids: Any = None,
    class_probabilities: Any = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Scores logits [..., num_classes] against the chance of each class."""
    if class_probabilities is None:
      raise errors.Refused(f'{self.path} needs class_probabilities.')
    targets = tf.cast(tf.reshape(class_probabilities, shapes.GetShape(logits)), logits.dtype)
    join = tf.reduce_sum if self.params.reduction == 'sum' else tf.reduce_mean
    return WithArgmax(join(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits), -1), logits)

  def _FProp2D(self, *args: Any, **kwargs: Any) -> NestedMap:
    out = super()._FProp2D(*args, **kwargs)
    out.log_probs = tf.math.log_sigmoid(out.logits)
    return out


class Scones(_OwnLoss):
  """Scores the label as true, and each other class as false (Stahlberg and Kumar, 2022)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('alpha', 1.0, 'Factor on the loss of the other classes.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('alpha')
    self.check.Choice('num_sampled', [0])

  def XentLossFromLogits(
    self,
    theta: NestedMap,
    logits: tf.Tensor,
    class_weights: Any,
    class_ids: Any = None,
    class_probabilities: Any = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Scores logits [..., num_classes] against labels."""
    if class_probabilities is not None:
      raise errors.UserError(f'{self.path} takes class_ids, and no class_probabilities.')
    p, (ids, valid) = self.params, self._Labels(class_ids, class_weights)
    rows, own = tf.reshape(logits, [-1, p.num_classes]), tf.one_hot(ids, p.num_classes, True, False)
    terms = tf.where(own, tf.nn.softplus(-rows), p.alpha * tf.nn.softplus(rows))
    return WithArgmax(tf.where(valid, tf.reduce_sum(terms, 1), float('nan')), logits)


class WholeSoftmax(softmax.SoftmaxLayer):
  """The base of those whose `log_probs` keep the axes of the logits."""

  def FProp(
    self,
    theta: NestedMap,
    inputs: Any,
    class_weights: tf.Tensor,
    class_ids: Any = None,
    class_probabilities: Any = None,
  ) -> NestedMap:
    """Takes and returns what `SimpleFullSoftmax.FProp` does, but for `avg_nll`."""
    logits = self.Logits(theta, inputs)
    scores = self._Score(theta, logits, class_weights, class_ids, class_probabilities)
    out = softmax.Totals(logits, *scores, class_weights)
    out.log_probs = tf.nn.log_softmax(logits)
    return out

  def _Score(self, *args: Any) -> tuple[tf.Tensor, tf.Tensor]:
    return self.XentLossFromLogits(*args)


class EinsumSoftmax(_Focused, WholeSoftmax):
  """A softmax, with an optional focal loss, in the variables `w` and `b`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('use_bias', True, 'Whether the logits have a bias.')
    _DefineFocus(p)
    return p

  def _CreateLayerVariables(self) -> None:
    p, axes = self.params, ['embed', 'vocab']
    shape = list(map(self.check.Integer, ['input_dim', 'num_classes']))
    self.CreateVariable('w', self._WeightParams(shape, p.params_init, axes, [0, 1]))
    if p.use_bias:
      zero = weight_init.WeightInit.Constant(0.0)
      self.CreateVariable('b', self._WeightParams(shape[1:], zero, axes[1:], [1]))

  def DenseWeights(self, theta: NestedMap) -> NestedMap:
    return NestedMap(wm=theta.w, **({'bias': theta.b} if self.params.use_bias else {}))


class ConvSoftmax(quantizable.QuantizableLayer):
  """Logits alone, from one or two matrices that are stored as filters of size 1."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('hidden_dim', 0, 'If above 0, the input is first projected to this many channels.')
    p.Define('num_classes', 0, 'Number of classes.')
    carried.Quantisation(p)
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    dim, classes = map(self.check.Integer, ['input_dim', 'num_classes'])
    if hidden := self.check.Integer('hidden_dim', minimum=0):
      self.CreateVariable(
        'w_proj', weight_init.WeightParams([1, dim, hidden], p.params_init, p.dtype)
      )
    shape, zero = [1, hidden or dim, classes], weight_init.WeightInit.Constant(0.0)
    self.CreateVariable('w', weight_init.WeightParams(shape, p.params_init, p.dtype))
    self.CreateVariable('b', weight_init.WeightParams([classes], zero, p.dtype))

  def Logits(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [..., input_dim] to [..., num_classes]."""
    x = self._CastToFPropDtype(shapes.HasShape(inputs, [..., self.params.input_dim]))
    x = linear.Affine(x, theta.w_proj[0]) if self.params.hidden_dim else x
    return linear.Affine(x, theta.w[0], theta.b)
