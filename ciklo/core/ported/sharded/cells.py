"""GPipe's form of a model: a list of cells, through which a batch passes in parts.

A cell names variables, and is not placed on a device of its own. A mesh cuts its weights.
"""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.ported.builders import containers
from ciklo.core.ported.builders import meta
from ciklo.core.ported.builders import simple
from ciklo.core.state import passes
from ciklo.core.state import scan


class FeatureExtractionLayer(containers.Container):
  """Runs layers in turn. Its last arguments pass by them, and are joined by what some fetched."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', [], 'Params of the layers, each with a name.')
    p.Define('variable_name_prefix', '', 'Is put before each of those names.')
    p.Define('num_act_inputs', 0, 'Number of the arguments that pass by.')
    p.Define('act_fetch_layers', [], 'Names of the `FetchLayer`s whose values are returned too.')
    p.Define('num_act_outputs', 0, 'Number of both together.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    p.act_fetch_layers = p.act_fetch_layers or []
    passing = self.check.Integer('num_act_inputs', minimum=0)
    self.check.Choice('num_act_outputs', [passing + len(p.act_fetch_layers)])
    named = [x.Copy().Set(name=x.name and p.variable_name_prefix + x.name) for x in p.sub]
    self._keys = self._CreateSubs('sub', named)
    if not set(map(containers.Key, p.act_fetch_layers)) <= set(self._keys):
      self.check.Fail('act_fetch_layers', f'among {self._keys}')

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    p = self.params
    if (taken := len(args) - p.num_act_inputs) < 1:
      self.check.Fail('num_act_inputs', f'below the number of arguments, {len(args)}')
    outputs = self._Chain(theta, self._keys, args[:taken])
    fetched = (self.children[containers.Key(name)].activation for name in p.act_fetch_layers)
    extra = *args[taken:], *(x[0] if isinstance(x, (list, tuple)) else x for x in fetched)
    return simple.AsTuple(outputs) + extra if extra else outputs

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    taken = len(args) - p.num_act_inputs
    flops, outputs, firsts = 0, args[:taken], {}
    for sub in p.sub:
      found = meta.Of(sub, *outputs)
      flops, outputs = flops + found.flops, found.out_shapes
      firsts[p.variable_name_prefix + sub.name] = outputs[0]
    return meta.Result(flops, [*outputs, *args[taken:], *map(firsts.get, p.act_fetch_layers or [])])


def PartitionSequentialLayers(params: Any, num_partitions: int, *shapes: Any) -> list[Any]:
  """Cuts a sequence of layers, or a list, into cells of about equal flops on such inputs."""
  subs, totals = [], [0]
  for i, sub in enumerate(_Flat(params)):
    subs.append(sub.Copy().Set(name=f'cell_{i:03}'))
    found = meta.Of(subs[-1], *shapes)
    totals.append(totals[-1] + found.flops)
    shapes = found.out_shapes
  cells = [FeatureExtractionLayer.Params().Set(name=f'd{i}') for i in range(num_partitions)]
  for sub, done in zip(subs, totals[1:], strict=True):
    cells[min(int(float(done / totals[-1]) * num_partitions), num_partitions - 1)].sub.append(sub)
  return cells


def _Flat(p: Any) -> Iterator[hyperparams.Params]:
  if isinstance(p, list):
    yield from p
  elif p.cls in (containers.SequentialLayer, FeatureExtractionLayer):
    for sub in list(p.sub) * getattr(p, 'repeat', 1):
      yield from _Flat(sub)
  else:
    yield p


class SeqLayer(containers.Container):
  """Runs layers in turn. Their variables are named as if this layer's parent had made them."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('before_tpl', [], 'Params of the first layers, each with a name.')
    p.Define('cell_tpl', [], 'Params of the cells that follow, likewise.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._before = self._CreateSubs('before_tpl', self.params.before_tpl)
    self._cells = self._CreateSubs('cell_tpl', self.params.cell_tpl)

  def _child_variable_scope_override(self) -> dict[str, list[Any]]:
    subs = *self.params.before_tpl, *self.params.cell_tpl
    own: dict[str, list[Any]] = {containers.Key(sub.name): [] for sub in subs}
    return super()._child_variable_scope_override() | own

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    return self._Chain(theta, self._before + self._cells, args)


class PipeliningLayer(SeqLayer):
  """The same, but in training the cells take one micro-batch after the other."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_micro_batches', 1, 'The parts of a batch; at most one for each example.')
    p.Define('micro_batch_size', None, 'If set, the size that a part has to have.')
    p.Define('batch_dim', 0, "The batch's axis in each argument and each output.")
    carried.Hints(p, 'Tensors keep their types between cells.', state_dtype=None)
    carried.Hints(p, 'Cells may always take and return nests.', nested_map_fprop=False)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('batch_dim', minimum=0)
    self.params.num_micro_batches = self.check.Integer('num_micro_batches')

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    """Maps tensors, nests of them or None to the outputs of the last cell."""
    if self.do_eval:
      return super().FProp(theta, *args)
    axis = self.params.batch_dim
    inputs = passes.Leaves(simple.AsTuple(self._Chain(theta, self._before, args)))
    count = self._MicroBatches(inputs.tensors[0].shape[axis])

    def Cells(unused: Any, part: list[tf.Tensor]) -> tuple[Any, Any]:
      outputs = self._Chain(theta, self._cells, inputs.Pack(part))
      return unused, simple.AsOutputs(simple.AsTuple(outputs))

    if count == 1:
      return Cells([], inputs.tensors)[1]
    _, outputs = scan.Scan(Cells, [], [tf.stack(tf.split(x, count, axis)) for x in inputs.tensors])
    return passes.Map(lambda y: tf.concat(tf.unstack(y, count), axis), outputs)

  def _MicroBatches(self, rows: int | None) -> int:
    p, count = self.params, self.params.num_micro_batches
    if rows is None:
      return count
    if p.micro_batch_size and p.micro_batch_size * count != rows:
      self.check.Fail('micro_batch_size', f'the batch size, {rows}, over num_micro_batches')
    if rows % min(count, rows):
      self.check.Fail('num_micro_batches', f'a divisor of the batch size, {rows}')
    return min(count, rows)
