"""The sources that an input's `file_pattern` stands for."""

from collections.abc import Sequence
import functools
import itertools
import logging
import numbers
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.inputs import datasource
from ciklo.core.inputs import input_graph

log = logging.getLogger('ciklo')


class PatternSource(datasource.DataSource):
  """One that has patterns of files, or chooses among other sources."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'bprop_variable_filters',
      None,
      "For each part, a pattern of the weights that it trains. A job takes only '', which is all.",
    )
    return p

  def _Meta(self, parts: int) -> NestedMap:
    return NestedMap(bprop_variable_filters=self.params.bprop_variable_filters or [''] * parts)

  def _CheckWeights(self, parts: int) -> None:
    weights = self.params.weights
    if not (
      isinstance(weights, (list, tuple))
      and len(weights) == parts
      and all(isinstance(x, numbers.Real) and float(x) >= 0 for x in weights)
      and sum(weights) > 0
    ):
      self.check.Fail('weights', f'a list of {parts} numbers of 0 or more, and not all 0')


class SimpleDataSource(PatternSource):
  """Hands its patterns to the input's `_DataSourceFromFilePattern`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('file_pattern', '', 'Globs, in a list or between commas.')
    p.Define('file_type', '', "Their format, such as 'tfrecord', unless they start with it.")
    p.Define('weights', None, "If set, each glob's share of the examples within a batch.")
    p.Define('source_id_offset', 0, 'The `source_id` of the first glob.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if isinstance(p.file_pattern, str) and not p.weights:
      p.file_pattern = p.file_pattern.split(',')
    if not isinstance(p.file_pattern, (list, tuple)) or not all(
      isinstance(glob, str) and ',' not in glob for glob in p.file_pattern
    ):
      self.check.Fail('file_pattern', 'a list of strings without commas')
    if p.weights:
      self._CheckWeights(len(p.file_pattern))

  def GetNext(self) -> NestedMap:
    p = self.params
    pattern = f'{p.file_type}:' * bool(p.file_type) + ','.join(p.file_pattern)
    more = {'input_source_weights': p.weights, 'input_source_id_offset': p.source_id_offset}
    given = {name: value for name, value in more.items() if value}
    uses = input_graph.Count(input_graph.UNWEIGHTED)
    batch = self._input_generator._DataSourceFromFilePattern(pattern, **given)
    if len(p.weights or ()) > 1 and input_graph.Count(input_graph.UNWEIGHTED) > uses:
      log.warning(
        f'{type(self._input_generator).__name__}._DataSourceFromFilePattern does not pass '
        'input_source_weights on to GenericInput, so the weights of its patterns do not count. '
        'Pass them on, or mix whole batches.'
      )
    return batch

  def GetMeta(self) -> NestedMap:
    return self._Meta(len(self.params.file_pattern))


class CrossBatchMixingDataSource(PatternSource):
  """Takes each batch from one of its sources, at random. A job's evaluation reads them all out."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', None, 'The DataSources.')
    p.Define('weights', None, "Each one's share of the batches.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChildren('sub', self.params.sub)
    self._CheckWeights(len(self.sub))

  def GetNext(self) -> NestedMap:
    p = self.params
    shares = [weight / sum(p.weights) for weight in p.weights]
    if self.do_eval and input_graph.InJob():
      batch, index = self._UntilAllEnd(shares)
    else:
      index = tf.random.categorical(tf.math.log([shares]), 1, tf.int32, p.random_seed)[0, 0]
      batch = tf.switch_case(index, [source.GetNext for source in self.sub])
    first = next(x for x in tf.nest.flatten(batch) if x is not None)
    self._chosen = tf.one_hot(index, len(shares))
    self._rows = tf.concat([tf.shape(first), [1]], 0)[0]
    return batch

  def GetMeta(self) -> NestedMap:
    """Has the source of the latest batch, one-hot: once, and for each row."""
    rows = tf.tile(self._chosen[None], [self._rows, 1])
    return NestedMap(self._Meta(len(self.sub)), selected_bprop=self._chosen, source_selected=rows)

  def _UntilAllEnd(self, shares: list[float]) -> tuple[Any, tf.Tensor]:
    structure: list[Any] = []

    def Flat(index: int) -> tuple[Any, ...]:
      structure[:] = [self.sub[index].GetNext()]
      return *tf.nest.flatten(structure), index

    with tf.init_scope():
      parts = [datasource.DatasetOfCalls(functools.partial(Flat, i)) for i in range(len(shares))]
      mixed = tf.data.Dataset.sample_from_datasets(parts, shares, self.params.random_seed)
      cursor = input_graph.Cursor(mixed)
    *fields, index = cursor.get_next()
    return tf.nest.pack_sequence_as(structure, fields)[0], index


def DefineMixing(p: hyperparams.Params) -> None:
  """Declares the fields that `FilePatternToDataSource` reads beside `file_pattern`."""
  carried.Rare(
    p, 'use_within_batch_mixing', False, 'Whether to mix examples, and not whole batches.'
  )
  carried.Rare(
    p,
    'batch_mixing_partition_boundaries',
    None,
    'Otherwise, where groups of patterns start. Each batch mixes the examples of one group.',
  )
  carried.Rare(
    p,
    'all_zero_source_id_without_within_batch_mixing',
    True,
    "Whether each group's `source_id`s start at 0, and not at its place in the list.",
  )


def FilePatternToDataSource(p: Any) -> hyperparams.Params:
  """Returns the source for an input's `file_pattern`.

  That is globs, or a list of (pattern, weight) or (pattern, weight, filter of variables).
  """
  entries = p.file_pattern
  if not isinstance(entries, (list, tuple)):
    return SimpleDataSource.Params().Set(file_pattern=str(entries or ''))
  if all(isinstance(entry, str) for entry in entries):
    return SimpleDataSource.Params().Set(file_pattern=list(entries))
  if p.use_within_batch_mixing:
    return _WithinBatches(_Entries(p, 2))
  if p.batch_mixing_partition_boundaries is not None:
    groups, weights = PartitionFilePatternsIntoDataSources(p)
    return CrossBatchMixingDataSource.Params().Set(sub=groups, weights=weights)
  mixture = CrossBatchMixingDataSource.Params().Set(sub=[], weights=[], bprop_variable_filters=[])
  for i, (pattern, weight, *variables) in enumerate(_Entries(p, 3)):
    mixture.sub.append(SimpleDataSource.Params().Set(file_pattern=pattern))
    MaybeOffsetDataSourceId(mixture.sub[-1], p, i)
    mixture.weights.append(weight)
    mixture.bprop_variable_filters += variables or ['']
  return mixture


def PartitionFilePatternsIntoDataSources(p: Any) -> tuple[list[Any], list[float]]:
  """Returns a source for each group of an input's patterns, and the sums of their weights."""
  entries, cuts = _Entries(p, 2), p.batch_mixing_partition_boundaries
  spans = list(itertools.pairwise([0, *cuts, len(entries)]))
  if any(start >= end for start, end in spans):
    raise errors.UserError(
      f'input.batch_mixing_partition_boundaries is {cuts}; it has to be an increasing series from '
      f'1 to {len(entries) - 1}.'
    )
  groups = [_WithinBatches(entries[start:end]) for start, end in spans]
  for group, (start, _) in zip(groups, spans, strict=True):
    MaybeOffsetDataSourceId(group, p, start)
  return groups, [sum(group.weights) for group in groups]


def MaybeOffsetDataSourceId(ds: Any, p: Any, offset: int) -> None:
  """Has a source number its patterns from `offset`, if the input's params ask for that."""
  if not p.all_zero_source_id_without_within_batch_mixing:
    ds.source_id_offset = offset


def _Entries(p: Any, most: int) -> Sequence[Any]:
  for entry in p.file_pattern:
    if not isinstance(entry, (list, tuple)) or not 2 <= len(entry) <= most:
      raise errors.UserError(
        f'input.file_pattern has the entry {entry!r}; in a mixture each is (pattern, weight).'
      )
  return p.file_pattern


def _WithinBatches(entries: Sequence[Any]) -> Any:
  globs, weights = map(list, zip(*entries, strict=True))
  return SimpleDataSource.Params().Set(file_pattern=globs, weights=weights)
