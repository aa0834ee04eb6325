"""Sources of batches, for an input generator's `file_datasource`."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.inputs import input_graph
from ciklo.core.model import base_layer


class DataSource(base_layer.BaseLayer):
  """A subclass defines `GetNext`."""

  _input_generator: Any = None

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(name='datasource')

  def SetInputGenerator(self, input_generator: Any) -> None:
    """Tells this source, and those under it, whose it is."""
    for layer in self.Walk():
      if isinstance(layer, DataSource):
        layer._input_generator = input_generator

  def Initialize(self, sess: Any = None) -> None:
    """Readies the source in a session. A job calls it if a subclass defines it or `Reset`."""
    for source in self._Sources():
      source.Initialize(sess)
    self.Reset(sess)

  def Reset(self, sess: Any = None) -> None:
    """Goes back to the first batch."""
    for source in self._Sources():
      source.Reset(sess)

  def _Sources(self) -> list['DataSource']:
    return [child for child in self.children.Flatten() if isinstance(child, DataSource)]

  def GetNext(self) -> NestedMap:
    """Returns the tensors of the next batch."""
    raise NotImplementedError(f'{type(self).__name__} does not define GetNext.')

  def GetMeta(self) -> NestedMap:
    """Returns what a subclass wants to tell about its data."""
    return NestedMap()


class TFDatasetSource(DataSource):
  """A subclass defines `GetDataset`. One process reads the batches of all hosts."""

  host_id, num_hosts = 0, 1
  _cursor: input_graph.Cursor | None = None

  def GetDataset(self) -> tf.data.Dataset:
    """Returns a `tf.data.Dataset` of NestedMaps."""
    raise NotImplementedError(f'{type(self).__name__} does not define GetDataset.')

  def Reset(self, sess: Any = None) -> None:
    super().Reset(sess)
    if self._cursor:
      self._cursor.Reset(sess)

  def GetNext(self) -> NestedMap:
    if self._cursor is None:
      with tf.init_scope():  # A mixture calls this in a branch, which the iterator has to outlast.
        self._cursor = input_graph.Cursor(self.GetDataset())
    return self._cursor.get_next()

  @property
  def _map_args(self) -> dict[str, Any]:
    return input_graph.MapArgs()


class TFDatasetAdaptor(TFDatasetSource):
  """Makes a data set of the batches of another kind of source."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', None, 'The DataSource.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('sub', self.params.sub)

  def GetDataset(self) -> tf.data.Dataset:
    return DatasetOfCalls(self.sub.GetNext)


def DatasetOfCalls(get_next: Callable[[], Any]) -> tf.data.Dataset:
  """Returns what the ops of `get_next` give, time after time, until they are out of range."""
  # Only the `map` of TensorFlow 1 takes that error for the end.
  endless = tf.compat.v1.data.Dataset.from_tensors(0).repeat()
  return endless.map(tf.autograph.experimental.do_not_convert(lambda _: get_next()))


class TFDatasetFnInput(TFDatasetSource):
  """A method of the input generator gives the data set, which is shuffled and repeated."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('load_fn', 'LoadDataset', 'The name of the method.')
    p.Define('kwargs', None, 'Its arguments.')
    p.Define('shuffle_buffer_size', None, 'How many examples training shuffles among.')
    return p

  def GetDataset(self) -> tf.data.Dataset:
    p = self.params
    dataset = getattr(self._input_generator, p.load_fn)(**(p.kwargs or {}))
    if not self.cluster.require_sequential_input_order:
      dataset = dataset.shuffle(self.check.Integer('shuffle_buffer_size'))
    return dataset if self.do_eval else dataset.repeat()


class TFDatasetTransform(TFDatasetSource):
  """A subclass defines `Transform`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', None, 'The DataSource to transform.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    sub = self.params.sub
    if base_layer.IsLayerParams(sub) and not hasattr(sub.cls, 'GetDataset'):
      sub = TFDatasetAdaptor.Params().Set(sub=sub)
    self.CreateChild('sub', sub)

  def GetDataset(self) -> tf.data.Dataset:
    return self.Transform(self.sub.GetDataset())

  def Transform(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Returns the changed data set."""
    raise NotImplementedError(f'{type(self).__name__} does not define Transform.')


class CustomTFDatasetTransform(TFDatasetTransform):
  """A method of the input generator transforms the data set."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('fn', '', 'The name of the method.')
    p.Define('kwargs', None, 'Its further arguments.')
    return p

  def Transform(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
    return getattr(self._input_generator, self.params.fn)(dataset, **(self.params.kwargs or {}))


class TFDatasetPrefetch(TFDatasetTransform):
  """Reads ahead."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('buffer_size', 1, 'By how many elements.')
    return p

  def Transform(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
    return dataset.prefetch(self.params.buffer_size)
