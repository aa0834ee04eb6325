"""The bases of Lingvo's inputs that are written with `tf.data`."""

from collections.abc import Callable, Iterable, Mapping
import inspect
import sys
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.inputs import base_input_generator
from ciklo.core.inputs import datasource
from ciklo.core.inputs import input_graph
from ciklo.core.ported.inputs import sources

INPUT_DATA_STATS_SUMMARIES_COLLECTION = 'INPUT_DATA_STATS_SUMMARIES'


class TFDataSequenceInputGenerator(base_input_generator.BaseSequenceInputGenerator):
  """A subclass defines `LoadDataset`, `ProcessDataset`, `GetSequenceLength` and `_InputShape`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(resettable=True)
    p.Define('prefetch_buffer_size', 1, 'How many batches are made ahead.')
    return p

  def CreateDatasource(self) -> None:
    p = self.params
    source = p.file_datasource or self.ConvertFilePatternToDataSource(p, p.file_pattern)
    source = datasource.CustomTFDatasetTransform.Params().Set(sub=source, fn='TakeEvalSamples')
    source = sources.TFDatasetBatchBySequenceLength.Params().Set(
      sub=source, bucket_upper_bound=p.bucket_upper_bound, bucket_batch_limit=p.bucket_batch_limit
    )
    p.file_datasource = datasource.TFDatasetPrefetch.Params().Set(
      sub=source, buffer_size=p.prefetch_buffer_size
    )
    super().CreateDatasource()

  @classmethod
  def ConvertFilePatternToDataSource(cls, p: Any, file_pattern: Any) -> hyperparams.Params:
    """Returns the source that loads, mixes and processes globs or (glob, weight) pairs."""
    globs, weights = (
      file_pattern.split(',') if isinstance(file_pattern, str) else file_pattern,
      None,
    )
    if globs and all(isinstance(x, (list, tuple)) and len(x) == 2 for x in globs):
      globs, weights = map(list, zip(*globs, strict=True))
    if not globs or not all(isinstance(x, str) and ',' not in x for x in globs):
      raise errors.UserError(
        f'input.file_pattern is {file_pattern!r}; a list has to hold only globs without commas, or '
        'only (glob, weight) pairs.'
      )
    load = datasource.TFDatasetFnInput.Params().Set(shuffle_buffer_size=p.file_buffer_size)
    source, *others = parts = [load.Copy().Set(kwargs={'file_pattern': glob}) for glob in globs]
    if others and not p.use_within_batch_mixing:
      raise errors.UserError('several file patterns need input.use_within_batch_mixing here.')
    mixed = sources.TFDatasetMixer.Params().Set(sub=parts, weights=weights) if others else source
    return datasource.CustomTFDatasetTransform.Params().Set(sub=mixed, fn='ProcessDataset')

  def LoadDataset(self, file_pattern: str) -> tf.data.Dataset:
    """Returns one pass over a glob's examples, as NestedMaps with a `source_id`."""
    raise NotImplementedError(f'{type(self).__name__} does not define LoadDataset.')

  def ProcessDataset(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Returns the examples as they are to be batched."""
    raise NotImplementedError(f'{type(self).__name__} does not define ProcessDataset.')

  def TakeEvalSamples(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Ends an evaluation's examples after `num_samples`."""
    count = self.params.num_samples
    return dataset.take(count) if self.do_eval and count > 0 else dataset

  def GetSequenceLength(self, example: NestedMap) -> tf.Tensor:
    """Returns what picks an example's bucket."""
    raise NotImplementedError(f'{type(self).__name__} does not define GetSequenceLength.')

  def _InputShape(self, key: str) -> Any:
    """Returns the padded shape of an example's field, with None for the bucket's bound."""
    if key not in ('source_id', 'bucket_keys'):
      raise errors.UserError(f"{type(self).__name__}._InputShape gives no shape for '{key}'.")
    return ()

  def _InputPaddingValue(self, key: str, tensorspec: tf.TensorSpec) -> tf.Tensor:
    return (tf.ones if key.endswith('_paddings') else tf.zeros)([], tensorspec.dtype)


class BaseDataExampleInputGenerator(base_input_generator.BaseInputGenerator):
  """Parses `tf.train.Example`s by a subclass's `GetFeatureSpec`.

  A job's evaluation reads each once, in order, whatever `num_epochs` and `randomize_order` say.
  """

  _cursor: input_graph.Cursor | None = None

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_files', None, 'A glob, or a list of them.')
    p.Define('dataset_type', None, 'Maps a path to its records, as tf.data.TFRecordDataset does.')
    p.Define('randomize_order', True, 'Whether to shuffle the files and their records.')
    p.Define('parallel_readers', 1, 'How many files are read by turns.')
    p.Define('num_examples', -1, 'The records of a pass; -1 is all.')
    p.Define('num_epochs', -1, 'The number of passes; -1 is no end.')
    p.Define('randomize_shuffle_size', 500, 'How many records are shuffled among.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    for field in (x for x in ('input_files', 'dataset_type') if not params.Get(x)):
      raise errors.Refused(f'{self.path}.{field} is required.')

  def GetFeatureSpec(self) -> dict[str, Any]:
    """Returns the features for `tf.io.parse_example`."""
    return {}

  def GetPreprocessedInputBatch(self) -> NestedMap:
    if self._cursor is None or not tf.compat.v1.executing_eagerly_outside_functions():
      with tf.init_scope():
        self._cursor = input_graph.Cursor(self._InitDataset())
    return self._AdditionalPreprocessInputBatch(self._cursor.get_next())

  def _InitDataset(self) -> tf.data.Dataset:
    p, once = self.params, self.do_eval and input_graph.InJob()
    shuffles, readers = bool(p.randomize_order) and not once, self.check.Integer('parallel_readers')

    def Parse(*columns: tf.Tensor) -> NestedMap:
      features = tf.io.parse_example(columns[-1], self.GetFeatureSpec())  # After any keys.
      return self._PreprocessInputBatch(NestedMap(features))

    paths = tf.data.Dataset.list_files(p.input_files, shuffles)
    records = paths.interleave(p.dataset_type, readers)
    records = records.shuffle(p.randomize_shuffle_size) if shuffles else records
    records = records.take(p.num_examples).repeat(1 if once else p.num_epochs)
    batches = records.batch(self.InfeedBatchSize(), drop_remainder=not once)
    return batches.map(Parse, **input_graph.MapArgs(readers)).prefetch(tf.data.AUTOTUNE)

  def _AdditionalPreprocessInputBatch(self, batch: NestedMap) -> NestedMap:
    """Runs on each batch after `_PreprocessInputBatch`, outside `tf.data`."""
    return batch


def DefineTFDataInput(
  name: str,
  func: Callable[..., tf.data.Dataset],
  ignore_args: Iterable[str] | None = None,
  map_args: Mapping[str, str] | None = None,
  base_class: Any = base_input_generator.BaseInputGenerator,
) -> type:
  """Returns an input class whose batches are the dicts of a function's data set.

  Args:
    name: the name of the class.
    func: returns the data set. Its arguments become the fields of `params.args`.
    ignore_args: those that do not, and keep their defaults.
    map_args: by argument, the path of another field that gives it.
    base_class: what the class derives from.
  """
  mapped, skipped = dict(map_args or {}), {*(ignore_args or ()), *(map_args or ())}
  own = [
    x
    for x in inspect.signature(func).parameters.values()
    if x.name not in skipped and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
  ]

  class Input(base_class):
    """Reads the data set of a function."""

    @classmethod
    def Params(cls) -> hyperparams.InstantiableParams[Any]:
      p = super().Params()
      p.Define('args', hyperparams.Params(), 'The arguments of the function.')
      for x in own:
        p.args.Define(x.name, None if x.default is x.empty else x.default, 'That argument.')
      source = datasource.TFDatasetFnInput.Params()
      return p.Set(file_datasource=source.Set(load_fn='GetDataset', shuffle_buffer_size=1))

    def GetDataset(self) -> tf.data.Dataset:
      """Calls the function."""
      p = self.params
      dataset = func(**dict(p.args.IterParams()), **{k: p.Get(v) for k, v in mapped.items()})
      if not isinstance(dataset, tf.data.Dataset) or not isinstance(dataset.element_spec, dict):
        raise errors.Refused(f'{name} needs a tf.data.Dataset of dicts, and got {dataset!r}.')
      return dataset

    def GetPreprocessedInputBatch(self) -> NestedMap:
      return self._PreprocessInputBatch(NestedMap.FromNestedDict(self.datasource.GetNext()))

  Input.__name__ = Input.__qualname__ = name
  Input.__module__ = sys._getframe(1).f_globals.get('__name__', '__main__')
  return Input
