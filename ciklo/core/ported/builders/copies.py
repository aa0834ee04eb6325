"""Layers over several copies of one body's weights, which are stacked on a first axis."""

import operator
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import context as context_lib
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import stacks
from ciklo.core.model import base_layer
from ciklo.core.ported.builders import meta
from ciklo.core.ported.builders import simple
from ciklo.core.state import naming
from ciklo.core.state import passes
from ciklo.core.state import scan
from ciklo.core.state import weight_init
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import shapes


class SoftCondLayer(base_layer.BaseLayer):
  """Runs a body with a mix of experts' weights, chosen by the batch's mean (Yang et al., 2019)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('body', None, 'Params of the layer of which each expert has the weights.')
    p.Define('num_experts', None, 'Number of experts.')
    p.Define('cond_dim', None, 'Channels of the first argument.')
    p.Define('nonzeros_mean', False, "Whether zeros are left out of each channel's mean.")
    carried.Hints(p, 'The mix depends on the input alone.', num_tasks=None)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    body = self.check.Filled('body')
    if self._stacking:
      self.check.Fail('body', 'outside any stack, since its weights are stacked themselves')
    plain = self._scope.Child(body.name or 'body').plain
    with context_lib.With(stacking=naming.Stacking(self.check.Integer('num_experts'), plain)):
      self.CreateChild('body', body)
    _RefuseState(self)

  def _CreateLayerVariables(self) -> None:
    p = self.params
    shape = [self.check.Integer('cond_dim'), p.num_experts]
    self.CreateVariable('w', weight_init.WeightParams(shape, p.params_init, p.dtype))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, *args: Any) -> Any:
    """Calls the body on `inputs` [..., cond_dim] and the further arguments."""
    shares, stacked = self._GetExpertDist(theta, inputs, *args), set(self.body.vars.Keys())
    if not self.do_eval:
      summary_utils.histogram(f'soft_cond_{self.path}', shares)
    mixed = theta.body.TransformWithKey(
      lambda key, w: tf.tensordot(shares, w, 1) if key in stacked else w
    )
    return self.body.FProp(mixed, inputs, *args)

  def _GetExpertDist(self, theta: NestedMap, inputs: tf.Tensor, *args: Any) -> tf.Tensor:
    """Returns each expert's share, from 0 to 1."""
    rows = tf.reshape(inputs, [-1, self.params.cond_dim])
    counted = tf.not_equal(rows, 0) if self.params.nonzeros_mean else tf.ones_like(rows)
    counts = tf.reduce_sum(tf.cast(counted, tf.float32), 0)
    mean = tf.reduce_sum(rows, 0) / tf.cast(tf.maximum(counts, 1), rows.dtype)
    return tf.sigmoid(tf.tensordot(mean, theta.w, 1))


class ParallelRepeatLayer(stacks.RepeatLayer):
  """Copies of a body, of which the i-th takes row i of each argument."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('remat', ['none'])
    self.check.Choice('micro_batches', [None])
    if self.params.stacked:
      _RefuseState(self)

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    """Maps tensors [repeat, ...] to the body's outputs, stacked as [repeat, ...]."""
    args = passes.Map(lambda x: shapes.HasShape(x, [self.params.repeat, ...]), args)
    if self._IsLoop():
      leaves = passes.Leaves((self._Stacked(theta).body, args))

      def Step(unused: Any, row: list[tf.Tensor]) -> tuple[Any, Any]:
        weights, own = leaves.Pack(row)
        return unused, self.body.FProp(weights, *own)

      return scan.Scan(Step, [], leaves.tensors)[1]
    outputs = [
      body.FProp(weights, *passes.Map(operator.itemgetter(i), args))
      for i, (body, weights) in enumerate(self._Copies(theta))
    ]
    return tf.nest.map_structure(lambda *ys: None if ys[0] is None else tf.stack(ys), *outputs)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    one = meta.Of(p.body, *tf.nest.map_structure(lambda x: x and x[1:], args))
    outputs = tf.nest.map_structure(lambda x: x and [p.repeat] + x, simple.AsTuple(one.out_shapes))
    return meta.Result(one.flops * p.repeat, outputs)


def _RefuseState(layer: base_layer.BaseLayer) -> None:
  if not all(variable.trainable for variable in layer.body.variables):
    layer.check.Fail('body', "a layer without state, such as batch norm's")
