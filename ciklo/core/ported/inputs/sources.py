"""Data sources that Lingvo's inputs are put together from."""

from collections.abc import Sequence
import functools
import os
from typing import Any, NoReturn

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.data import omissions
from ciklo.core.inputs import datasource
from ciklo.core.inputs import file_sources
from ciklo.core.inputs import input_graph
from ciklo.core.ported import unbuilt
from ciklo.core.state import step_context

_AsItIs = tf.autograph.experimental.do_not_convert
_NO_SERVICE = 'A job reads its input itself; use the source in `sub`.'


class PrefixedDataSource(file_sources.SimpleDataSource):
  """Its globs are relative to a folder."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('file_pattern_prefix', '', 'The folder.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    if isinstance(params.file_pattern, str):
      params = params.MutableCopy().Set(file_pattern=params.file_pattern.split(','))
    super().__init__(params)
    p = self.params
    p.file_pattern = [os.path.join(p.file_pattern_prefix, glob) for glob in p.file_pattern]


class CurriculumDataSource(file_sources.PatternSource):
  """Takes the batch of each training step from the source of that stage."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', None, "Each stage's DataSource.")
    p.Define('boundaries', None, 'The first step of each stage but the first.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChildren('sub', self.params.sub)
    self._starts = self.check.Integers('boundaries', len(self.sub) - 1, minimum=0)
    if self._starts != sorted(self._starts):
      self.check.Fail('boundaries', 'in rising order')
    for stage in self.sub:
      if any(getattr(stage.params, 'bprop_variable_filters', None) or ()):
        stage.check.Fail('bprop_variable_filters', 'empty in a stage of a curriculum')

  def GetNext(self) -> NestedMap:
    step = tf.cast(step_context.GetGlobalStep(), tf.int64)
    stage = tf.math.count_nonzero(step >= tf.constant(self._starts, tf.int64), dtype=tf.int32)
    return tf.switch_case(stage, [source.GetNext for source in self.sub])

  def GetMeta(self) -> NestedMap:
    return self._Meta(1)


class RepeatableTFDatasetTransform(datasource.TFDatasetTransform):
  """Repeats as the input's own fields `repeat_steps` or `repeat_with_sentinel` say.

  The first repeats so many batches. With the second, the read after each pass fails with the
  message REPEAT_SENTINEL_. A job's evaluation takes one pass under either.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sentinel_key', 'bucket_keys', 'The field that marks the end of a pass.')
    p.Define('sentinel_value', -1, 'The value with which it does.')
    return p

  def Transform(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
    return dataset

  def GetDataset(self) -> tf.data.Dataset:
    p, dataset, once = self.params, super().GetDataset(), self.do_eval and input_graph.InJob()
    if steps := getattr(self._input_generator.params, 'repeat_steps', None):
      return dataset.take(steps).repeat(1 if once else -1)
    if not self._MarksEnds():
      return dataset
    mark = tf.nest.map_structure(_Zeros, dataset.element_spec)
    mark[p.sentinel_key] += p.sentinel_value
    return dataset.concatenate(tf.data.Dataset.from_tensors(mark)).repeat()

  def GetNext(self) -> NestedMap:
    p, batch = self.params, super().GetNext()
    if not self._MarksEnds():
      return batch
    real = tf.reduce_all(tf.not_equal(batch[p.sentinel_key], p.sentinel_value))
    with tf.control_dependencies([tf.debugging.Assert(real, ['REPEAT_SENTINEL_'])]):
      return tf.nest.map_structure(tf.identity, batch)

  def _MarksEnds(self) -> bool:
    own = dict(self._input_generator.params.IterParams())
    wanted = own.get('repeat_with_sentinel') and not own.get('repeat_steps')
    return bool(wanted) and not (self.do_eval and input_graph.InJob())


class TFDatasetBatchBySequenceLength(datasource.TFDatasetTransform):
  """Batches examples by length, and adds their `bucket_keys`. A warning counts those too long."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('seqlen_fn', 'GetSequenceLength', "The input's method from an example to its length.")
    p.Define(
      'input_shape_fn',
      '_InputShape',
      "That from a field's path to its padded shape, where None is the bucket's bound.",
    )
    p.Define('input_padding_fn', '_InputPaddingValue', 'That from a path and spec to the padding.')
    p.Define('bucket_upper_bound', [], 'The longest example of each bucket.')
    p.Define('bucket_batch_limit', [], "The size of each bucket's batches, for one replica.")
    return p

  def Transform(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
    p, bounds = self.params, self.check.Integers('bucket_upper_bound')
    if not bounds or bounds != sorted(bounds):
      self.check.Fail('bucket_upper_bound', 'one or more lengths in rising order')
    limits = self.check.Integers('bucket_batch_limit', len(bounds))
    length_of, shape_of, padding_of = (
      getattr(self._input_generator, name)
      for name in (p.seqlen_fn, p.input_shape_fn, p.input_padding_fn)
    )
    keyed = dataset.map(lambda x: NestedMap(x, bucket_keys=length_of(x)))
    keyed = input_graph.WithinBound(keyed, lambda x: x.bucket_keys, bounds[-1], omissions.Current())
    specs = NestedMap.FromNestedDict(keyed.element_spec)
    shapes = specs.TransformWithKey(lambda path, _: tf.TensorShape(shape_of(path)))
    input_graph.NoteSizes(limits)
    input_graph.Note(input_graph.PADS)
    # A job deals with a short batch by itself; elsewhere a TPU's input has to drop it.
    whole = cluster_factory.UseTpu() and not input_graph.InJob()
    batches = keyed.bucket_by_sequence_length(
      _AsItIs(lambda x: tf.cast(x.bucket_keys, tf.int32)),
      [bound + 1 for bound in bounds],
      [*limits, 1],
      shapes,
      specs.TransformWithKey(padding_of),
      pad_to_bucket_boundary=True,
      drop_remainder=whole,
    )
    may_end = self.do_eval or self.cluster.require_sequential_input_order
    if may_end or len(set(limits)) > 1:
      return batches

    def Sized(x: tf.Tensor) -> tf.Tensor:
      return tf.ensure_shape(x, [limits[0], *x.shape[1:]])

    return batches.map(_AsItIs(lambda batch: tf.nest.map_structure(Sized, batch)))


class TFDatasetMixer(datasource.TFDatasetSource):
  """Takes each example from one of its sources at random, and tells which in `source_id`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', None, 'The TFDatasetSources.')
    p.Define('weights', None, "Each one's share, if they differ.")
    p.Define(
      'broadcast_dataset_structures', False, 'Whether a source gets zeros for fields that it lacks.'
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChildren('sub', list(self.params.sub))
    if self.params.weights is not None:
      self.check.Numbers('weights', len(self.sub))

  def GetDataset(self) -> tf.data.Dataset:
    p, parts = self.params, [source.GetDataset() for source in self.sub]
    specs = self._CommonFields(parts) if p.broadcast_dataset_structures else {}

    def Completed(index: int, example: Any) -> Any:
      lacking = {name: _Zeros(spec) for name, spec in specs.items() if name not in example}
      return type(example)({**example, **lacking, 'source_id': index})

    parts = [x.map(_AsItIs(functools.partial(Completed, i))) for i, x in enumerate(parts)]
    weights = p.weights and [float(weight) for weight in p.weights]
    return tf.data.Dataset.sample_from_datasets(parts, weights, p.random_seed or None)

  def _CommonFields(self, parts: Sequence[tf.data.Dataset]) -> dict[str, tf.TensorSpec]:
    found: dict[str, tf.TensorSpec] = {}
    for name, spec in (item for part in parts for item in part.element_spec.items()):
      if not isinstance(spec, tf.TensorSpec):
        self.check.Fail('broadcast_dataset_structures', f"False, since '{name}' is no plain tensor")
      if not found.setdefault(name, spec).is_compatible_with(spec):
        raise errors.UserError(
          f"the sources of {self.path} give '{name}' incompatible specs: {found[name]} and {spec}."
        )
      found[name] = spec.most_specific_common_supertype([found[name]])
    return found


class TFDataServiceSource(unbuilt.Unbuilt, datasource.TFDatasetTransform):
  """Would have a `tf.data` service read its source."""

  WAY_OUT = _NO_SERVICE

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('bucket_upper_bound', [], 'The buckets that hosts would take in step.')
    p.Define(
      'processing_mode', tf.data.experimental.service.ShardingPolicy.OFF, 'How workers would share.'
    )
    return p


def GetTFDataServiceDataSet(*unused: Any, **unused_too: Any) -> NoReturn:
  """Is refused."""
  raise errors.UserError('Ciklo does not use a tf.data service. Read the data set itself.')


def _Zeros(spec: tf.TensorSpec) -> tf.Tensor:
  return tf.zeros([1 if size is None else size for size in spec.shape], spec.dtype)
