"""Two towers that map the halves of a pair to nearby unit vectors, with the fields of Lingvo's."""

import logging
import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.inputs import text_input
from ciklo.core.layers import linear
from ciklo.core.model import base_layer
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.task import base_model
from ciklo.core.text import notices
from ciklo.core.training import optimizer
from ciklo.tasks.retrieval import contrastive
from ciklo.tasks.retrieval import features
from ciklo.tasks.retrieval import ranking

log = logging.getLogger('ciklo')

_SHARED = 'shared'
# A learned temperature stays above this, since the loss of separated pairs drives it towards 0.
_COLDEST = 0.01


def EncoderConfig() -> hyperparams.Params:
  """Returns the fields of one tower."""
  p = hyperparams.Params()
  p.Define(
    'input_features',
    '',
    "A column of text, whose ids and paddings the encoder gets; or a batch's field, or a list.",
  )
  p.Define('id_feature', '', 'A field that is equal for equal items. Without it, their inputs are.')
  p.Define('encoder', None, "A layer that gives [batch, output_dim], if not the task's `encoder`.")
  p.Define('output_dim', None, 'Channels out of that layer, if it has no such attribute.')
  carried.Refused(p, "Variables have the tower's name.", encoder_scope='', projection_scope='')
  return p


class DualEncoder(base_model.BaseTask):
  """Trains each item to be nearer to its partner than to any other item of the global batch."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Delete('decoder')
    p.Define('encoder_configs', {}, 'An `EncoderConfig` for each of two towers, by its name.')
    p.Define('share_encoder', False, 'Whether the towers are one `encoder`, with one projection.')
    p.Define(
      'joint_embedding_dim',
      0,
      "Channels of an embedding; 0 is the wider encoder's. One of another width is projected.",
    )
    p.Define(
      'loss_weights',
      {},
      "By (query's tower, result's tower), the weight of that loss. Empty is half for each.",
    )
    p.Define('initial_temperature', 0.05, 'What the cosines are divided by, for the softmax.')
    p.Define('learnable_temperature', False, f'Whether it is learned. It stays above {_COLDEST}.')
    p.Define('margin', 0.0, "What the loss takes off the cosine of a query's partner.")
    p.Define('recall_at', [1, 5, 10], 'Each k for which the decoder reports recall.')
    p.Define('num_neighbours', 5, "How many of the nearest items a query's record has.")
    carried.Refused(p, 'The score is the cosine.', score_function=None)
    carried.Refused(p, 'Pairs that have an `id_feature` in common are no negatives.', label_fn=None)
    carried.Refused(p, 'Set `train.l2_regularizer_weight`.', regularization_loss_weight=1.0)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check = self.params, self.check
    self._features = {
      name: features.Of(self._Owner(name), p.encoder_configs[name], p.input)
      for name in self._Names()
    }
    self._loss_weights = self._LossWeights()
    check.Number('initial_temperature', _COLDEST if p.learnable_temperature else 0, ends='(]')
    check.Number('margin', 0, 2)
    check.Integers('recall_at')
    check.Integer('num_neighbours', minimum=0)
    self._CreateTowers()
    rules = base_layer.RecursiveFindLayerParams(p.train) if p.train and not self.do_eval else []
    if any(issubclass(x.cls, optimizer.Accumulator) for x in rules):
      log.warning(
        "accumulating gradients adds no negatives: a query's are those of its own step, so this is "
        'not the loss of one large batch. For that, raise input.batch_size or the number of '
        "replicas; the encoder's `remat` saves memory."
      )

  def _CreateLayerVariables(self) -> None:
    if (p := self.params).learnable_temperature:
      first = weight_init.WeightInit.Constant(math.log(p.initial_temperature - _COLDEST))
      spared = [variables.SKIP_LP_REGULARIZATION]
      self.CreateVariable('log_temperature', weight_init.WeightParams([], first, p.dtype, spared))

  def EncodeModality(self, theta: NestedMap, modality: str, *inputs: tf.Tensor) -> tf.Tensor:
    """Maps a tower's inputs [batch, ...] to unit vectors [batch, channels], in float32."""
    own = _SHARED if self.params.share_encoder else modality
    x = self.encoders[own].FProp(theta.encoders[own], *inputs)
    if not (tf.is_tensor(x) and x.shape.is_compatible_with([None, self._widths[own]])):
      raise errors.UserError(
        f'{self.encoders[own].path} has to give one tensor [batch, {self._widths[own]}], not '
        f'{x.shape if tf.is_tensor(x) else type(x).__name__}.'
      )
    if own in self.projections:
      x = self.projections[own].FProp(theta.projections[own], x)
    return tf.math.l2_normalize(tf.cast(x, tf.float32), -1)

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Returns each tower's `encodings` [batch, channels], under its name."""
    return NestedMap(
      {
        name: NestedMap(encodings=self.EncodeModality(theta, name, *own.Arguments(input_batch)))
        for name, own in self._features.items()
      }
    )

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    p, temperature = self.params, self.params.initial_temperature
    if p.learnable_temperature:
      temperature = _COLDEST + tf.exp(tf.cast(theta.log_temperature, tf.float32))
    pairs = self._Pairs(predictions, input_batch)
    contrast, total = contrastive.Contrast(pairs), tf.reduce_sum(pairs.weight)
    if contrast.negatives.shape[1] == 1 and not self.do_eval:
      raise errors.UserError('a batch of one pair has no negatives; raise input.batch_size.')

    def Mean(x: tf.Tensor) -> tf.Tensor:
      return tf.math.divide_no_nan(tf.reduce_sum(tf.cast(x, tf.float32) * pairs.weight), total)

    negatives = tf.reduce_sum(tf.cast(contrast.negatives, tf.float32), 1)
    means = {'loss': 0.0, 'negatives': Mean(negatives), 'temperature': temperature}
    for (query, result), weight in self._loss_weights.items():
      losses, first = contrast.Losses(query, result, temperature, p.margin)
      means[f'loss_{query}_to_{result}'] = loss = Mean(losses)
      means[f'in_batch_recall_{query}_to_{result}'] = Mean(first)
      if weight:
        means['loss'] += weight * loss
    return {name: (mean, total) for name, mean in means.items()}, {}

  def Decode(self, input_batch: NestedMap) -> NestedMap:
    towers = self.ComputePredictions(self.theta, input_batch)
    for name, own in self._features.items():
      towers[name].update(own.ForHost(input_batch))
    return NestedMap(towers=towers)

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    pool = ranking.Pool(list(self._features), self.check.Integer('num_neighbours', minimum=0))
    return {'pool': pool, **pool.Scores(self.check.Integers('recall_at'))}

  def PostProcessDecodeOut(self, out: NestedMap, decoder_metrics: dict[str, Any]) -> None:
    """Only fills the pool, which gives the records once it has the whole data set."""
    pool = decoder_metrics['pool']
    for name, own in self._features.items():
      for i, embedding in enumerate(out.towers[name].encodings):
        place = text_input.Origin(out, i) or {'row': pool.Size(name)}
        place.pop(notices.KEY, None)  # They are the first column's.
        description = place | own.Describe(out.towers[name], i)
        pool.Update(name, own.Key(out.towers[name], i), embedding, description)

  def Inference(self) -> base_model.Subgraphs:
    """Has a subgraph for each tower, which gives a unit `embedding`. The first is the default."""
    theta, subgraphs = self.theta, {}
    for name, own in self._features.items():
      placeholders, arguments, more = own.Served(self.input)
      outputs = {'embedding': self.EncodeModality(theta, name, *arguments), **more}
      subgraphs[name] = outputs, placeholders
    return {'default': next(iter(subgraphs.values())), **subgraphs}

  def _Pairs(self, predictions: NestedMap, batch: NestedMap) -> contrastive.Pairs:
    keys = {name: contrastive.Keys(own.Identity(batch)) for name, own in self._features.items()}
    ones = tf.ones_like(next(iter(keys.values())), tf.float32)
    weight = tf.cast(batch.get('weight', batch.get('weights', ones)), tf.float32)
    if not weight.shape.is_compatible_with(ones.shape):
      raise errors.UserError(f'a batch needs one weight for each pair, and has {weight.shape}.')
    return contrastive.Pairs({name: predictions[name].encodings for name in keys}, keys, weight)

  def _Owner(self, name: str) -> str:
    return f"{self.path}.encoder_configs['{name}']"

  def _Names(self) -> list[str]:
    configs = self.params.encoder_configs
    names = list(configs) if isinstance(configs, dict) else []
    plain = all(
      str(x).isidentifier() and x != 'default' and not hasattr(NestedMap, x) for x in names
    )
    if len(names) != 2 or not plain:
      raise errors.UserError(
        f'{self.path}.encoder_configs needs an EncoderConfig for each of two towers, under names '
        f"such as 'query' and 'image', but has {names}."
      )
    for name in names:
      carried.Check(configs[name], self._Owner(name))
    return names

  def _LossWeights(self) -> dict[tuple[str, str], float]:
    first, second = self._features
    halves = {(first, second): 0.5, (second, first): 0.5}
    given = self.params.loss_weights or halves
    if not (
      isinstance(given, dict)
      and given.keys() <= halves.keys()
      and all(type(x) in (int, float) and 0 <= x < math.inf for x in given.values())
      and any(given.values())
    ):
      self.check.Fail('loss_weights', f'like {halves}, with some weight above 0 and none below')
    return {direction: given.get(direction, 0.0) for direction in halves}

  def _CreateTowers(self) -> None:
    """Makes `encoders` and `projections`, by the name of the tower or as the one that is shared."""
    p, configs = self.params, self.params.encoder_configs
    if p.encoder and all(config.encoder for config in configs.values()):
      raise errors.UserError(f'{self.path}.encoder has no effect, as each tower has its own.')
    encoders, owners = {}, {}
    for name, config in configs.items():
      if config.encoder and p.share_encoder:
        self.check.Fail('share_encoder', f"False, as the tower '{name}' has its own encoder")
      own, field = _SHARED if p.share_encoder else name, f"encoder_configs['{name}'].encoder"
      field, sizes = field if config.encoder else 'encoder', {}
      if 'vocab_size' in (p.Get(field) or ()):
        if isinstance(self._features[name], features.Text):
          sizes['vocab_size'] = self.input.tokenizer.vocab_size
        elif not p.Get(field).vocab_size:
          wanted = f"one of the input's columns of text, unless {field} has a vocab_size"
          self.check.Fail(f"encoder_configs['{name}'].input_features", wanted)
      encoders[own], owners[name] = self.check.Filled(field, **sizes), own
      encoders[own].name = encoders[own].name or f'{own}_encoder'
    self.CreateChildren('encoders', encoders)
    self._widths: dict[str, int] = {}
    for name, own in owners.items():
      check = validation.Validator(configs[name], self._Owner(name))
      known = self._widths.get(own) or getattr(self.encoders[own], 'output_dim', None)
      if known:
        check.Choice('output_dim', [None, known])
      self._widths[own] = known or check.Integer('output_dim')
    joint = self.check.Integer('joint_embedding_dim', minimum=0) or max(self._widths.values())
    plain = linear.ProjectionLayer.Params().Set(activation='NONE', batch_norm=False, has_bias=True)
    projections = {
      own: plain.Copy().Set(name=f'{own}_projection', input_dim=width, output_dim=joint)
      for own, width in self._widths.items()
      if width != joint
    }
    self.CreateChildren('projections', projections)
