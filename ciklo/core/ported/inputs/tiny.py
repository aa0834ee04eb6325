"""An input of labelled arrays that a TensorFlow checkpoint holds."""

from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.inputs import base_input_generator
from ciklo.core.inputs import input_graph
from ciklo.core.inputs import input_params
from ciklo.core.model import base_layer
from ciklo.core.ported.inputs import ops
from ciklo.core.tensors import shapes


class BaseTinyDatasetInput(base_input_generator.ArrayInputGenerator):
  """Batches have `raw`, `data` as `_Preprocess` makes it, `label`, `weight` and `sample_ids`.

  A job reads it by number, and so resumes at once, unless a subclass builds its own batches.
  """

  IS_LINGVOS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('ckpt', None, 'The prefix of the checkpoint.')
    p.Define('data', 'x_train', 'The name of the examples in it.')
    p.Define('data_dtype', tf.uint8, 'Their type there.')
    p.Define('data_shape', (0, 0, 0), 'The shape of one.')
    p.Define('label', 'y_train', 'The name of the labels.')
    p.Define('label_dtype', tf.uint8, 'Their type there.')
    p.Define('repeat', True, 'Whether it goes on after one pass. An evaluation never does.')
    plain = base_input_generator.BaseInputGenerator.Params()
    for field in ('max_replayed_examples', 'resettable'):
      p.Define(field, plain.Get(field), plain.Describe(field))
    carried.Refused(p, 'The examples come from ckpt.', file_datasource=None)
    carried.Hints(p, input_params.FEEDS, use_per_host_infeed=True)
    return p

  @classmethod
  def ReadsByNumber(cls, params: Any) -> bool:
    hooks = '_InputBatch', 'GetPreprocessedInputBatch', 'SplitInputBatch', 'Initialize'
    own = any(base_layer.Overrides(cls, BaseTinyDatasetInput, hook) for hook in hooks)
    return not own and bool(params.repeat or cluster_factory.Current().do_eval)

  def LoadArrays(self) -> NestedMap:
    p = self.params
    if not p.ckpt:
      self.check.Fail('ckpt', 'the prefix of a checkpoint')
    try:
      reader = tf.train.load_checkpoint(p.ckpt)
      stored = reader.get_variable_to_dtype_map()
      for field in ('data', 'label'):
        self.check.Choice(f'{field}_dtype', [stored[self.check.Choice(field, sorted(stored))]])
      raw, label = reader.get_tensor(p.data), np.ravel(reader.get_tensor(p.label))
    except (tf.errors.OpError, ValueError) as error:
      if isinstance(error, errors.UserError):
        raise
      cause = getattr(error, 'message', error)
      raise errors.UserError(f'cannot read {self.path}.ckpt, {p.ckpt}: {cause}') from None
    shape = [len(label), *self.check.Integers('data_shape')]
    if raw.size != np.prod(shape):
      self.check.Fail('data_shape', f'that of one of {len(label):,} examples in {list(raw.shape)}')
    ids = np.arange(len(label), dtype=np.int32)
    return NestedMap(raw=raw.reshape(shape), label=label.astype(np.float32), sample_ids=ids)

  def ExampleSpec(self) -> NestedMap:
    return NestedMap(
      raw=tf.TensorSpec(self.check.Integers('data_shape'), self.params.data_dtype),
      label=tf.TensorSpec([], tf.float32),
      sample_ids=tf.TensorSpec([], tf.int32),
    )

  def FinishBatch(self, batch: NestedMap) -> NestedMap:
    return super().FinishBatch(self._WithData(batch))

  def _InputBatch(self) -> NestedMap:
    p, size, spec = self.params, self.InfeedBatchSize(), self.ExampleSpec()
    once, count = self.do_eval and input_graph.InJob(), p.num_samples or self.NumExamples()
    shuffles = p.shuffle and not once
    ids = ops.Numbers(count, size, p.repeat and not once, shuffles, p.random_seed or None)

    def Read(own: np.ndarray) -> list[np.ndarray]:
      return self.ReadExamples(own).Flatten()

    rows = spec.Pack(tf.numpy_function(Read, [ids], [x.dtype for x in spec.Flatten()], False))
    rows.weight, spec.weight = tf.ones(tf.shape(ids)), tf.TensorSpec([])

    def Filled(x: tf.Tensor, own: tf.TensorSpec) -> tf.Tensor:
      return shapes.PadOrTrimTo(tf.ensure_shape(x, [None, *own.shape]), [size, *own.shape])

    batch = tf.nest.map_structure(Filled, rows, spec)
    if not input_graph.InJob():  # A job needs a row in each field.
      batch.sample_ids = ids
    return self._WithData(batch)

  def _WithData(self, batch: NestedMap) -> NestedMap:
    raw = tf.cast(batch.raw, tf.float32)
    return NestedMap(batch, raw=raw, data=self._Preprocess(raw))

  def _Preprocess(self, raw: tf.Tensor) -> tf.Tensor:
    """Maps float32 [batch, ...data_shape] to what the task is to see."""
    return raw
