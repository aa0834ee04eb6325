"""The output layer of a classifier."""

import logging
import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base import target
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import chunks
from ciklo.core.layers import embedding
from ciklo.core.layers import linear
from ciklo.core.layers import pruned
from ciklo.core.layers import quantizable
from ciklo.core.layers import sampled_loss
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import weight_init
from ciklo.core.tensors import checks
from ciklo.core.tensors import fused
from ciklo.core.tensors import shapes
from ciklo.core.tensors import smoothed_labels

log = logging.getLogger('ciklo')

WHOLE = 'The logits are computed whole.'
_CHUNKS = (
  'If above 0, a job scores labels this many positions at a time, and never holds all logits. '
  'Training then computes them twice.'
)


def Totals(
  logits: tf.Tensor, xent: tf.Tensor, argmax: tf.Tensor, weights: Any, leading: Any = None
) -> NestedMap:
  """Returns a softmax's outputs, but for `avg_nll`, from a loss and weight for each position.

  With `leading`, the sizes of the logits but for the last, the loss does not depend on the logits.
  """
  *own, classes = shapes.GetShape(logits)
  leading = own if leading is None else leading
  xent, weights = tf.reshape(xent, [-1]), tf.cast(tf.reshape(weights, [-1]), xent.dtype)
  total_xent, total_weight = tf.reduce_sum(xent * weights), tf.reduce_sum(weights)
  return NestedMap(
    logits=logits,
    log_probs=tf.nn.log_softmax(tf.reshape(logits, [-1, classes])),
    per_example_argmax=argmax,
    per_example_xent=tf.reshape(xent, leading),
    per_example_weight=tf.reshape(weights, leading),
    total_xent=total_xent,
    total_weight=total_weight,
    avg_xent=tf.math.divide_no_nan(total_xent, total_weight),
  )


class SoftmaxLayer(quantizable.QuantizableLayer):
  """The base of the softmaxes. A subclass defines `Logits`, and `_FProp2D` or all of `FProp`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('num_classes', 0, 'Number of classes.')
    p.Define('logits_abs_max', None, 'If set, logits are clipped to this magnitude.')
    p.Define('logits_soft_max', 0.0, 'If above 0, logits are squashed by tanh to this magnitude.')
    carried.Hints(p, WHOLE, chunk_size=0)
    carried.Quantisation(p, 'logits', 'weight')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('logits_abs_max', ends='(]', optional=True)
    self.check.Number('logits_soft_max')

  @property
  def wm_transposed(self) -> bool:
    """Whether `DenseWeights` has a row for each class, and not a column."""
    return False

  def DenseWeights(self, theta: NestedMap) -> NestedMap:
    """Returns the whole matrix `wm`, and the `bias` if there is one."""
    raise NotImplementedError(f'{type(self).__name__} does not define DenseWeights.')

  def Logits(self, theta: NestedMap, inputs: Any) -> tf.Tensor:
    """Maps [..., input_dim], or a list of tensors that join to it, to [..., num_classes]."""
    dense, x = self.DenseWeights(theta), self._Joined(inputs)
    weights = [dense.wm] if dense.get('bias') is None else [dense.wm, dense.bias]
    logits = self._FromWeights(x, *weights)
    if self.params.chunk_size:  # The loss goes back to these, if it is given this very tensor.
      logits.ciklo_factors = self, x, weights
    return logits

  def _FromWeights(self, x: tf.Tensor, wm: tf.Tensor, bias: tf.Tensor | None = None) -> tf.Tensor:
    p, logits = self.params, self._Affine(x, wm, bias)
    logits = self._Shard(logits, ['batch', ..., 'vocab'] if logits.shape.rank > 1 else None)
    if logits.dtype.size < 4:
      logits = tf.cast(logits, tf.float32)
    if p.logits_abs_max is not None:
      logits = tf.clip_by_value(logits, -p.logits_abs_max, p.logits_abs_max)
    if p.logits_soft_max:
      logits = p.logits_soft_max * tf.tanh(logits / p.logits_soft_max)
    return logits

  def FProp(
    self,
    theta: NestedMap,
    inputs: Any,
    class_weights: tf.Tensor,
    class_ids: tf.Tensor | None = None,
    class_probabilities: tf.Tensor | None = None,
  ) -> NestedMap:
    """Calls `_FProp2D` with a row for each position, and gives its outputs their axes back."""
    inputs = list(map(tf.convert_to_tensor, inputs if isinstance(inputs, list) else [inputs]))
    leading, classes = shapes.GetShape(inputs[0])[:-1], self.params.num_classes
    if len(leading) == 1:
      return self._FProp2D(theta, inputs, class_weights, class_ids, class_probabilities)
    out = self._FProp2D(
      theta,
      [tf.reshape(x, [-1, shapes.GetShape(x)[-1]]) for x in inputs],
      tf.reshape(class_weights, [-1]),
      None if class_ids is None else tf.reshape(class_ids, [-1, 1]),
      None if class_probabilities is None else tf.reshape(class_probabilities, [-1, classes]),
    )
    out.logits = tf.reshape(out.logits, [*leading, classes])
    for key in ('per_example_argmax', 'per_example_xent', 'per_example_weight'):
      out[key] = tf.reshape(out[key], leading)
    return out

  def XentLoss(self, *args: Any, **kwargs: Any) -> NestedMap:
    """Calls `FProp` with the layer's own `theta`."""
    return self.FProp(self.theta, *args, **kwargs)

  def XentLossFromLogits(self, *args: Any, **kwargs: Any) -> Any:
    """Scores the result of `Logits`."""
    raise NotImplementedError(f'{type(self).__name__} does not define XentLossFromLogits.')

  def _FProp2D(self, *args: Any, **kwargs: Any) -> NestedMap:
    raise NotImplementedError(f'{type(self).__name__} defines neither FProp nor _FProp2D.')

  def _Affine(self, x: tf.Tensor, wm: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    return linear.Affine(x, wm, bias, self.wm_transposed)

  def _Joined(self, inputs: Any) -> tf.Tensor:
    x = tf.concat(inputs, -1) if isinstance(inputs, (list, tuple)) else inputs
    return self._CastToFPropDtype(shapes.HasShape(x, [..., self.params.input_dim]))

  def _Labels(self, class_ids: Any, class_weights: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns [positions] of labels that are safe to gather, and whether each may be scored."""
    if class_ids is None:
      raise ValueError(f'{self.path} needs class_ids or class_probabilities.')
    ids, classes = tf.cast(tf.reshape(class_ids, [-1]), tf.int32), self.params.num_classes
    # Clipped so that all devices act alike: a gather raises on a CPU, and does not under XLA.
    safe_ids = tf.clip_by_value(ids, 0, classes - 1)
    valid = tf.equal(ids, safe_ids)
    if class_weights is not None:
      valid |= tf.equal(tf.cast(tf.reshape(class_weights, [-1]), tf.float32), 0)
    if (context := step_context.Current()) and context.reachable:
      message = (
        f'a label is not in 0 to {classes - 1:,}, as {self.path} has num_classes {classes:,}. '
        'Correct the data or num_classes, or give such positions the weight 0.'
      )
      checks.Check(valid, checks.Mistake(message))
    return safe_ids, valid

  def _CrossEntropy(
    self, logits: tf.Tensor, weights: Any, ids: Any, probabilities: Any, smoothing: float = 0.0
  ) -> list[tf.Tensor]:
    """Returns [positions] without and with smoothing."""
    rows = tf.reshape(logits, [-1, self.params.num_classes])
    if probabilities is None:
      labels, valid = self._Labels(ids, weights)
      return [tf.where(valid, x, float('nan')) for x in fused.CrossEntropy(rows, labels, smoothing)]
    if not smoothing and (smoothed := smoothed_labels.Find(probabilities, self.params.num_classes)):
      return [smoothed.CrossEntropy(rows)] * 2
    targets = tf.cast(tf.reshape(probabilities, [-1, self.params.num_classes]), rows.dtype)
    nll = xent = -tf.reduce_sum(targets * tf.nn.log_softmax(rows), -1)
    if smoothing:
      xent += smoothing * (tf.reduce_sum(targets * rows, -1) - tf.reduce_mean(rows, -1))
    return [nll, xent]


class SimpleFullSoftmax(SoftmaxLayer):
  """Logits over all classes and their cross-entropy, both in at least 32 bits."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_shards', 1, 'Number of variables that the weights are cut into, by class.')
    p.Define('use_bias', True, 'Whether the logits have a bias.')
    p.Define('bias_init', 0.0, 'Initial value of the bias.')
    p.Define('use_num_classes_major_weight', False, 'Whether weights have a row for each class.')
    p.Define('label_smoothing', 0.0, 'Share of a training label that is spread over all classes.')
    carried.Rare(
      p,
      'num_sampled',
      0,
      'If above 0, FProp trains a label against only this many classes, drawn as if the ids were '
      'in order of frequency. The weights then have a row for each class.',
    )
    carried.Rare(p, 'chunk_size', 0, _CHUNKS)
    pruned.DefineFields(p, 'each shard of the weights')
    quantizable.DefineDomains(p, logits='That of the logits.', weight='That of weights and biases.')
    compressions = dict.fromkeys(f'{x}_compression' for x in 'bcd')
    carried.Refused(p.qdomain, carried.NO_COMPRESSION, **compressions)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.check.Integer('input_dim')
    self.check.Number('label_smoothing', 0, 1, '[)')
    self.check.Integer('chunk_size', minimum=0, optional=True)
    if self.check.Integer('num_classes') % self.check.Integer('num_shards'):
      self.check.Fail('num_shards', 'a divisor of num_classes')
    if self.check.Integer('num_sampled', minimum=0) > p.num_classes:
      self.check.Fail('num_sampled', f'at most num_classes, {p.num_classes}')
    for field, wanted in {'use_bias': True, 'label_smoothing': 0, 'chunk_size': 0}.items():
      if p.num_sampled and p.Get(field) != wanted:
        self.check.Fail(field, f'{wanted} with num_sampled')
    self.TrackQActs('inputs')
    self.TrackQActs('logits', domain='logits')
    shape = [p.input_dim, p.num_classes // p.num_shards][:: -1 if self.wm_transposed else 1]
    for i in range(int(p.num_shards)):
      self.TrackQWeight(f'weight_{i}', shape, 0 if self.wm_transposed else -1, 'weight')

  @property
  def wm_transposed(self) -> bool:
    return bool(self.params.use_num_classes_major_weight or self.params.num_sampled)

  def _CreateLayerVariables(self) -> None:
    p = self.params
    sizes, names = [p.input_dim, p.num_classes // p.num_shards], ['embed', 'vocab']
    dims = [1, 0] if self.wm_transposed else [0, 1]
    shape, axes = [sizes[i] for i in dims], [names[i] for i in dims]
    for i in range(p.num_shards):
      self.CreateVariable(f'weight_{i}', self._WeightParams(shape, p.params_init, axes, dims))
      if p.apply_pruning:
        pruned.AddMask(self, f'weight_{i}')
      if p.use_bias:
        init = weight_init.WeightInit.Constant(p.bias_init)
        self.CreateVariable(f'bias_{i}', self._WeightParams(sizes[1:], init, names[1:], [1]))

  def Weights(self, theta: NestedMap) -> tf.Tensor:
    """Returns the shards of the weights, joined."""
    return tf.concat(self._Shards(theta, 'weight'), 0 if self.wm_transposed else 1)

  def DenseWeights(self, theta: NestedMap) -> NestedMap:
    dense = NestedMap(wm=self.Weights(theta))
    if self.params.use_bias:
      dense.bias = tf.concat(self._Shards(theta, 'bias'), 0)
    return dense.Transform(lambda x: self.AddVN(x, per_step=True))

  def Logits(self, theta: NestedMap, inputs: Any) -> tf.Tensor:
    return self.QAct('logits', super().Logits(theta, inputs))

  def SimpleLogits(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Is `Logits` without the bias and the bounds."""
    logits = self._Affine(self._Joined(inputs), self.DenseWeights(theta).wm, None)
    return self.QAct('logits', logits)

  def FProp(
    self,
    theta: NestedMap,
    inputs: Any,
    class_weights: tf.Tensor,
    class_ids: tf.Tensor | None = None,
    class_probabilities: tf.Tensor | None = None,
  ) -> NestedMap:
    """Returns `XentLossFromLogits` of the logits of `inputs` [..., input_dim].

    With `num_sampled`, training on labels gives the sampled loss, and the labels as the argmax.
    """
    own = base_layer.Overrides(type(self), SimpleFullSoftmax, '_FProp2D')
    score = super().FProp if own else self._FProp2D
    return score(theta, inputs, class_weights, class_ids, class_probabilities)

  def XentLossFromLogits(
    self,
    theta: NestedMap,
    logits: tf.Tensor,
    class_weights: tf.Tensor,
    class_ids: tf.Tensor | None = None,
    class_probabilities: tf.Tensor | None = None,
  ) -> Any:
    """Scores logits against labels, or against distributions if those are given.

    Args:
      theta: the layer's weights.
      logits: [..., num_classes].
      class_weights: [...] or [..., 1]. A position of weight 0 may hold any label.
      class_ids: [...] or [..., 1]. A label out of range fails the job, and elsewhere gives NaN.
      class_probabilities: [..., num_classes].

    Returns:
      `logits`; `log_probs` [positions, num_classes]; `per_example_xent`, `per_example_weight` and
      `per_example_argmax`, each [...]; and the scalars `total_xent`, `total_weight`, `avg_xent`.
      `avg_nll` is the last without label smoothing. A subclass may return only the pair of
      `per_example_xent` and `per_example_argmax`, as Lingvo's do.
    """
    if self._Samples(class_probabilities):
      raise errors.UserError(f'{self.path} has num_sampled, so training has to call its FProp.')
    smoothing = 0.0 if self.do_eval else self.params.label_smoothing
    if self._ScoresInChunks(logits, class_probabilities):
      nll, out = self._InChunks(logits, class_weights, class_ids, smoothing)
    else:
      given = class_weights, class_ids, class_probabilities
      nll, xent = self._CrossEntropy(logits, *given, smoothing)
      out = Totals(logits, xent, tf.argmax(logits, -1), class_weights)
    total_nll = tf.reduce_sum(nll * tf.reshape(out.per_example_weight, [-1]))
    out.avg_nll = tf.math.divide_no_nan(total_nll, out.total_weight)
    return out

  def _FProp2D(
    self,
    theta: NestedMap,
    inputs: Any,
    class_weights: tf.Tensor,
    class_ids: tf.Tensor | None = None,
    class_probabilities: tf.Tensor | None = None,
  ) -> NestedMap:
    """Takes any number of leading axes all the same, so that a mesh can cut them."""
    logits = self.Logits(theta, inputs)  # A graph computes them only if they are used.
    if self._Samples(class_probabilities):
      out = self._SampledLoss(theta, inputs, class_weights, class_ids), class_ids
    else:
      out = self.XentLossFromLogits(theta, logits, class_weights, class_ids, class_probabilities)
    if not isinstance(out, tuple):
      return out
    leading = shapes.GetShape(tf.nest.flatten(inputs)[0])[:-1]
    return Totals(logits, out[0], tf.reshape(out[1], leading), class_weights, leading)

  def _Affine(self, x: tf.Tensor, wm: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    if not self._DomainOfWeight('weight_0').ROUNDS_THETA:  # That kind rounds the input itself.
      x = self.QAct('inputs', x)
    # Each shard was on a grid of its own.
    wm, bias = (w if w is None else self._QTracked('weight_0', w) for w in (wm, bias))
    return linear.MarkedAffine(self, 'weight_0', x, wm, bias, self.wm_transposed)

  def _ScoresInChunks(self, logits: tf.Tensor, class_probabilities: Any) -> bool:
    """Whether `chunk_size` applies. Where a job cannot follow it, this says why."""
    if not self.params.chunk_size or step_context.Current() is None:
      return False
    obstacles = {
      'is given other logits than those of its `Logits`': (
        getattr(logits, 'ciklo_factors', [None])[0] is not self
      ),
      'is given class_probabilities': class_probabilities is not None,
      'is quantised': self.HasQDomain(),
      'is on a mesh': target.Current().mesh.size > 1,
    }
    if causes := [cause for cause, applies in obstacles.items() if applies]:
      log.warning('%s holds all its logits despite chunk_size, as it %s.', self.path, causes[-1])
    return not causes

  def _InChunks(
    self, logits: tf.Tensor, weights: Any, ids: Any, smoothing: float
  ) -> tuple[tf.Tensor, NestedMap]:
    """Returns the loss [positions] without smoothing, and the `Totals`."""
    p, (_, x, dense) = self.params, logits.ciklo_factors

    def Score(rows: tf.Tensor, labels: tf.Tensor, dense: list[tf.Tensor]) -> list[tf.Tensor]:
      own = self._FromWeights(rows, *dense)
      return [*fused.CrossEntropy(own, labels, smoothing), tf.argmax(own, -1)]

    (labels, valid), leading = self._Labels(ids, weights), shapes.GetShape(x)[:-1]
    rows = tf.reshape(x, [-1, p.input_dim])
    *losses, argmax = chunks.ByRows(Score, int(p.chunk_size), rows, labels, dense)
    nll, xent = (tf.where(valid, loss, float('nan')) for loss in losses)
    return nll, Totals(logits, xent, tf.reshape(argmax, leading), weights, leading)

  def _Shards(self, theta: NestedMap, name: str) -> list[tf.Tensor]:
    shards = range(self.params.num_shards)
    return [self._QTracked(f'weight_{i}', theta[f'{name}_{i}']) for i in shards]

  def _Samples(self, class_probabilities: Any) -> bool:
    return bool(self.params.num_sampled) and class_probabilities is None and not self.do_eval

  def _SampledLoss(self, theta: NestedMap, inputs: Any, weights: Any, ids: Any) -> tf.Tensor:
    p = self.params
    if self.HasQDomain():
      self.check.Fail('num_sampled', '0 in a softmax that is quantised')
    x = tf.reshape(self._Joined(inputs), [-1, p.input_dim])
    labels, valid = self._Labels(ids, weights)
    candidates = sampled_loss.Draw(int(p.num_sampled), int(p.num_classes), self.NextSeed())
    bias = tf.reshape(tf.stack(self._Shards(theta, 'bias')), [-1])
    xent = sampled_loss.Loss(x, labels, self._Shards(theta, 'weight'), bias, candidates)
    return tf.where(valid, xent, float('nan'))


class SharedSoftmaxLayer(base_layer.BaseLayer):
  """A softmax whose weights are also the embeddings of its classes (Press and Wolf, 2017)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels of an embedding.')
    p.Define('num_classes', 0, 'Number of ids.')
    p.Define('embedding_dim', 0, 'Another name for input_dim.')
    p.Define('vocab_size', 0, 'Another name for num_classes.')
    p.Define('scale_sqrt_depth', False, 'Whether embeddings are multiplied by the root of that.')
    p.Define('tied', True, 'If False, the embeddings have a table of their own after all.')
    p.Define('softmax', SimpleFullSoftmax.Params(), 'Template of the softmax.')
    carried.Rare(p, 'chunk_size', 0, _CHUNKS)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    own = self.check.Filled('softmax')
    p.input_dim = p.input_dim or p.embedding_dim or own.input_dim
    p.num_classes = p.num_classes or p.vocab_size or own.num_classes
    p.vocab_size = p.vocab_size or p.num_classes
    self.check.Choice('embedding_dim', [0, p.input_dim])
    self.check.Choice('vocab_size', [0, p.num_classes])
    softmax = self.check.Filled('softmax', input_dim=p.input_dim, num_classes=p.num_classes)
    if p.weight_split_dims_mapping is not None:
      softmax.weight_split_dims_mapping = p.weight_split_dims_mapping
    if p.chunk_size:
      softmax.chunk_size = p.chunk_size
    self.CreateChild('softmax', softmax, share_scope=True)
    if not self.check.Choice('tied', [True, False]):
      table = embedding.SimpleEmbeddingLayer.Params()
      for field in (
        'weight_split_dims_mapping',
        'activation_split_dims_mapping',
        'scale_sqrt_depth',
      ):
        table.Set(**{field: p.Get(field)})
      if p.weight_split_dims_mapping is not None:  # The softmax's names the channels first.
        table.weight_split_dims_mapping = p.weight_split_dims_mapping[::-1]
      self.CreateChild('emb', table.Set(vocab_size=p.num_classes, embedding_dim=p.input_dim))

  def EmbLookup(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    """Maps [...] to [..., input_dim]."""
    if not self.params.tied:
      return self.emb.EmbLookup(theta.emb, ids)
    p, weights = self.params, self.softmax.DenseWeights(theta.softmax).wm
    # Either op makes the gradient dense, so that it is added to the softmax's in a fixed order.
    by_class = self.softmax.wm_transposed
    table = tf.reshape(weights, weights.shape) if by_class else tf.transpose(weights)
    rows = tf.gather(table, embedding.CheckedIds(ids, p.num_classes, self.path))
    rows = self._Shard(rows, None, p.activation_split_dims_mapping)
    return rows * math.sqrt(p.input_dim) if p.scale_sqrt_depth else rows

  def Logits(self, theta: NestedMap, inputs: Any) -> tf.Tensor:
    """Is `SimpleFullSoftmax.Logits`."""
    return self.softmax.Logits(theta.softmax, inputs)

  def SimpleLogits(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Is `SimpleFullSoftmax.SimpleLogits`."""
    return self.softmax.SimpleLogits(theta.softmax, inputs)

  def FProp(self, theta: NestedMap, *args: Any, **kwargs: Any) -> NestedMap:
    """Is `SimpleFullSoftmax.FProp`."""
    return self.softmax.FProp(theta.softmax, *args, **kwargs)

  def XentLossFromLogits(self, theta: NestedMap, *args: Any, **kwargs: Any) -> NestedMap:
    """Is `SimpleFullSoftmax.XentLossFromLogits`."""
    return self.softmax.XentLossFromLogits(theta.softmax, *args, **kwargs)
