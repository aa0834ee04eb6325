"""Input generators. A batch is a NestedMap of tensors with static shapes."""

import functools
import re
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.data import fingerprint
from ciklo.core.inputs import cut_texts
from ciklo.core.inputs import datasource
from ciklo.core.inputs import file_sources
from ciklo.core.inputs import generic_input
from ciklo.core.inputs import input_graph
from ciklo.core.inputs import input_params
from ciklo.core.inputs import splitting
from ciklo.core.model import base_layer
from ciklo.core.text import ascii as ascii_lib
from ciklo.core.text import corpus
from ciklo.core.text import patterns
from ciklo.core.text import tokenizer

DEFAULT_TOKENIZER_KEY = 'default'
_SAMPLED_FILES, _SAMPLED_BYTES = 8, 1 << 20


class BaseInputGenerator(base_layer.BaseLayer):
  """An input whose `_InputBatch` builds the ops that give one replica's next batch.

  A resumed run brings such an input to its position by reading all earlier batches again. An
  `IndexedInputGenerator` goes there at once.
  """

  # Whether it is of a kind that Lingvo has. A job goes on without such a test set's files.
  IS_LINGVOS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.name = 'input'
    p.Define('batch_size', 0, 'Examples in the batch of one replica.')
    p.Define('num_samples', 0, 'Size of the data set, or 0 if the input itself is to tell.')
    p.Define('resettable', False, 'Whether the input ends by itself after one pass.')
    p.Define(
      'file_datasource', None, 'A DataSource that gives the batches, in place of _InputBatch.'
    )
    p.Define(
      'max_replayed_examples',
      10_000_000,
      'The most examples that a resumed run reads again. Past that it does not resume exactly.',
    )
    cls.DefineInfeedParams(p)
    input_params.CarryOthers(p)
    return p

  @classmethod
  def DefineInfeedParams(cls, p: hyperparams.Params) -> None:
    """Declares Lingvo's fields on how batches reach a TPU."""
    input_params.CarryInfeed(p)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._bprop_onehot: Any = None
    self._bprop_variable_filters = ['']
    self.CreateDatasource()

  def CreateDatasource(self) -> None:
    """Makes the child `datasource`. A subclass may wrap `params.file_datasource` first."""
    if not (source := getattr(self.params, 'file_datasource', None)):
      return
    self.CreateChild('datasource', source)
    self.datasource.SetInputGenerator(self)
    bases = BaseInputGenerator, BaseInputGeneratorFromFiles
    own = all(base_layer.Overrides(type(self), base, '_InputBatch') for base in bases)
    reads_files = isinstance(self, bases[1]) and not hasattr(self.datasource, 'GetDataset')
    if own and not reads_files:  # One that reads files gets its batches from `_BuildDataSource`.
      self.check.Fail('file_datasource', 'None for an input that defines _InputBatch')

  def Initialize(self, sess: Any = None) -> None:
    """Readies the input in a session. A job calls it only if a subclass defines it."""
    for child in self.children.Flatten():
      if isinstance(child, (datasource.DataSource, tokenizer.BaseTokenizer)):
        child.Initialize(sess)

  def Reset(self, sess: Any = None) -> None:
    """Goes back to the first batch of a `file_datasource`, in a session of your own."""
    if 'datasource' not in self.children:
      raise NotImplementedError(f'{type(self).__name__} does not define Reset.')
    self.datasource.Reset(sess)

  @functools.cached_property
  def tokenizer_dict(self) -> dict[str, Any]:
    """The tokenizers by key. Here that is the child `tokenizer`, if a subclass has made one."""
    return {DEFAULT_TOKENIZER_KEY: self.tokenizer} if 'tokenizer' in self.children else {}

  def IdsToStrings(self, ids: tf.Tensor, lens: tf.Tensor, key: str | None = None) -> tf.Tensor:
    """Is the tokenizer's `IdsToStrings`."""
    if (own := self.tokenizer_dict.get(key or DEFAULT_TOKENIZER_KEY)) is None:
      wanted = f'tokenizer under the key {key!r}' if key else 'tokenizer'
      raise errors.UserError(f'{type(self).__name__} has no {wanted} to turn ids into text.')
    return own.IdsToStrings(ids, lens)

  def InfeedBatchSize(self) -> int:
    """Returns the number of examples in the batch of one replica; with buckets, the most."""
    if not self.params.batch_size and getattr(self.params, 'bucket_batch_limit', None):
      return max(self.check.Integers('bucket_batch_limit'))
    return self.check.Integer('batch_size')

  def GlobalBatchSize(self) -> int:
    """Returns the number of examples in one step of all replicas."""
    return self.InfeedBatchSize() * self.cluster.num_splits_per_client // self.cluster.joined

  def GetPreprocessedInputBatch(self) -> NestedMap:
    """Returns the tensors of the next batch."""
    return self._PreprocessInputBatch(self._InputBatch())

  def SplitInputBatch(self, num_splits: int) -> list[NestedMap]:
    """Returns the next batch in so many parts. A job asks for each replica's as one part."""
    batch = self.GetPreprocessedInputBatch()
    return [batch] if num_splits == 1 else splitting.SplitDictOfTensors(batch, num_splits)

  def GetPerBatchSize(self, input_batch: NestedMap) -> Any:
    """Returns how many examples a batch holds, or None for `InfeedBatchSize`."""
    return None

  def GetCpuPassthroughKeys(self) -> list[str]:
    """Returns the paths of the batch's fields that are added to the outputs of `Decode`."""
    return self.params.cpu_passthrough_keys

  def CommonInputOpArgs(self) -> dict[str, Any]:
    """Returns arguments for the op that reads the records."""
    return {}

  def GetBpropVariableFilters(self) -> list[str]:
    """Returns for each source a pattern of the weights that it trains. A job takes only ''."""
    return self._bprop_variable_filters

  def GetInputSourceOneHot(self) -> tf.Tensor:
    """Returns [sources], with 1 for that of the latest batch."""
    return tf.ones([1]) if self._bprop_onehot is None else self._bprop_onehot

  def Fingerprint(self) -> int:
    """Returns a number that changes when the data do, so that a run can tell; or 0 if unknown."""
    return fingerprint.UNKNOWN

  def CountTokens(self, batch: NestedMap) -> int | None:
    """Returns the tokens in the arrays of any number of batches, padding aside; None if no text."""
    return None

  def Corpora(self) -> list[corpus.Corpus]:
    """Returns the prepared data that it has opened, and holds as attributes."""
    return [value for value in vars(self).values() if isinstance(value, corpus.Corpus)]

  @property
  def _map_args(self) -> dict[str, Any]:
    return input_graph.MapArgs()

  def _InputBatch(self) -> NestedMap:
    if 'datasource' in self.children:
      return self.datasource.GetNext()
    raise NotImplementedError(f'{type(self).__name__} does not define _InputBatch.')

  def _PreprocessInputBatch(self, batch: NestedMap) -> NestedMap:
    return batch


class BaseInputGeneratorFromFiles(BaseInputGenerator):
  """A subclass defines `_DataSourceFromFilePattern`, as a rule with `GenericInput`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'file_pattern',
      '',
      "The format and the files, such as 'text:/data/train-*'; or (pattern, weight) pairs to mix.",
    )
    p.Define('file_random_seed', 301, "The seed of the shuffle; 0 follows the run's.")
    p.Define('file_buffer_size', 10_000, 'How many records training shuffles among.')
    p.Define('file_parallelism', 16, 'How many files training reads by turns.')
    p.Define('num_batcher_threads', 1, 'How many records are processed at once.')
    p.Define('repeat_count', -1, 'Passes over the files in training; -1 is no end.')
    carried.Rare(
      p, 'flush_every_n', 0, 'If above 0, all buckets are emptied after so many examples.'
    )
    file_sources.DefineMixing(p)
    carried.Hints(p, 'The buffer always has its full size.', file_buffer_size_in_seconds=0)
    carried.Hints(p, 'No job has such a service.', use_tf_data_service=True)
    return p

  def CreateDatasource(self) -> None:
    p = self.params
    if not p.file_datasource:
      p.file_datasource = file_sources.FilePatternToDataSource(p)
    elif p.file_pattern and issubclass(p.file_datasource.cls, file_sources.PatternSource):
      raise errors.Refused(
        f'{self.path} has both file_pattern and file_datasource. Set only one of them.'
      )
    self._first_pattern = p.file_pattern
    super().CreateDatasource()

  def CommonInputOpArgs(self) -> dict[str, Any]:
    """Returns arguments for `GenericInput`. An evaluation reads each record once, in order."""
    p = self.params
    return {
      **{
        name: p.Get(name) for name in ('file_random_seed', 'file_buffer_size', 'file_parallelism')
      },
      **({'flush_every_n': p.flush_every_n} if p.flush_every_n else {}),
      'num_threads': p.num_batcher_threads,
      'repeat_count': 1 if self.do_eval else p.repeat_count,
      'require_sequential_order': self.cluster.require_sequential_input_order,
      **self._InputOpBucketingArgs(),
    }

  def Fingerprint(self) -> int:
    """Takes the size of each file, and the start of the first few."""
    sources = [x for x in self.Walk() if isinstance(x, file_sources.SimpleDataSource)]
    given = ','.join(glob for source in sources for glob in source.params.file_pattern)
    pattern = re.sub(r'(^|,)\w+:(?!//)', r'\1', given or str(self.params.file_pattern))
    try:
      _, paths = patterns.Match(f'text:{pattern}', '.')
      parts: list[Any] = [files.Stamp(path)[0] for path in paths]
      for path in paths[:_SAMPLED_FILES]:
        with files.Open(path) as (_, file):
          parts.append(file.read(_SAMPLED_BYTES))
    except errors.UserError:  # A subclass may give its pattern another meaning.
      return fingerprint.UNKNOWN
    return fingerprint.Of(*parts)

  def _InputOpBucketingArgs(self) -> dict[str, Any]:
    return dict(zip(['bucket_upper_bound', 'bucket_batch_limit'], self._Buckets(), strict=True))

  def _Buckets(self) -> tuple[list[int], list[int]]:
    return [2**30], [self.InfeedBatchSize()]

  def _InputBatch(self) -> NestedMap:
    return self._BuildDataSource()

  def _BuildDataSource(self) -> Any:
    return self._BuildDataSourceWithMetadata().data

  def _BuildDataSourceWithMetadata(self) -> NestedMap:
    """Returns the batch as `data`, with the source's `GetMeta`."""
    pattern, result = self.params.file_pattern, NestedMap(source_selected=None)
    # A subclass may make no source, or set its pattern only after that was made.
    if 'datasource' not in self.children or pattern != getattr(self, '_first_pattern', pattern):
      return NestedMap(result, data=self._DataSourceFromFilePattern(pattern))
    result.data = self.datasource.GetNext()
    result.update(self.datasource.GetMeta())
    self._bprop_onehot = result.get('selected_bprop')
    self._bprop_variable_filters = result.get('bprop_variable_filters', [''])
    return result

  def _DataSourceFromFilePattern(self, file_pattern: str, **extra_input_kwargs: Any) -> Any:
    """A mixture may also pass `input_source_weights` and `input_source_id_offset`."""
    if type(self).__module__ == __name__ and not file_pattern:
      return NestedMap(
        x=tf.zeros([1])
      )  # Tests give a bare base class to a task that reads nothing.
    raise NotImplementedError(f'{type(self).__name__} does not define _DataSourceFromFilePattern.')


class BaseSequenceInputGenerator(BaseInputGeneratorFromFiles):
  """An input of sequences, with a tokenizer and a batch size for each range of lengths."""

  feed_encoder_outs = False  # Lingvo's tasks ask whether batches hold what an encoder gave.

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Delete('batch_size')
    p.Define('bucket_upper_bound', [2560], 'The longest example of each bucket.')
    p.Define('bucket_batch_limit', [8], "The size of each bucket's batches, for one replica.")
    p.Define('source_max_length', None, 'The length of `StringsToIds` for a source.')
    p.Define('target_max_length', 300, 'The same for a target.')
    p.Define('tokenizer', ascii_lib.AsciiTokenizer.Params(), 'The tokenizer.')
    p.Define('tokenizer_dict', {}, 'More tokenizers, by key.')
    carried.Rare(p, 'pad_to_max_seq_length', False, 'Tells a subclass to pad to those two lengths.')
    carried.Refused(p, generic_input.FIXED_BUCKETS, bucket_adjust_every_n=0)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, self.tokenizer_dict = self.params, dict[str, Any]()
    for key, own in {DEFAULT_TOKENIZER_KEY: p.tokenizer, **p.tokenizer_dict}.items():
      if own:
        name = 'tokenizer' if key == DEFAULT_TOKENIZER_KEY else f'tokenizer_{key}'
        self.CreateChild(name, own)
        self.tokenizer_dict[key] = self.children[name]
      elif key in p.tokenizer_dict:
        self.tokenizer_dict[key] = None

  @property
  def infeed_bucket_batch_limit(self) -> list[int]:
    """The size of each bucket's batches."""
    return self.check.Integers('bucket_batch_limit')

  def InfeedBatchSize(self) -> int:
    return max(self.infeed_bucket_batch_limit)

  def StringsToIds(
    self,
    strs: tf.Tensor,
    is_source: bool = False,
    external_max_length: int | None = None,
    external_append_eos: bool | None = None,
    key: str | None = None,
    languages: Any = None,
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Is the tokenizer's `StringsToIds`, with the length of a source or of a target.

    In the ops of an input, a warning counts the texts that are cut.
    """
    field, length = self._MaxLength(is_source, external_max_length)
    own = self.tokenizer_dict[key or DEFAULT_TOKENIZER_KEY]
    return cut_texts.Counted(own, strs, length, field, external_append_eos, languages)

  def StringsToIdsWithOffsets(
    self,
    strs: tf.Tensor,
    is_source: bool = False,
    external_max_length: int | None = None,
    external_append_eos: bool | None = None,
    key: str | None = None,
    languages: Any = None,
  ) -> Any:
    """Is `StringsToIds` for the tokenizer's method of this name."""
    _, length = self._MaxLength(is_source, external_max_length)
    own = self.tokenizer_dict[key or DEFAULT_TOKENIZER_KEY]
    return own.StringsToIdsWithOffsets(strs, length, external_append_eos, languages=languages)

  def IdsToTokens(self, ids: tf.Tensor, key: str | None = None) -> tf.Tensor:
    """Is the tokenizer's `IdsToTokens`."""
    return self.tokenizer_dict[key or DEFAULT_TOKENIZER_KEY].IdsToTokens(ids)

  def Cast(self, v: tf.Tensor) -> tf.Tensor:
    """Casts a floating-point tensor to the type that the input computes in."""
    return self._CastToFPropDtype(v)

  def _MaxLength(self, is_source: bool, external: int | None) -> tuple[str, int | None]:
    """Returns the name of the setting that holds, and its value."""
    if tf.is_tensor(external) or external:
      return 'external_max_length', external
    field = f'{"source" if is_source else "target"}_max_length'
    return f'input.{field}', self.check.Integer(field, optional=True)

  def _Buckets(self) -> tuple[list[int], list[int]]:
    return self.check.Integers('bucket_upper_bound'), self.infeed_bucket_batch_limit


class IndexedInputGenerator(BaseInputGenerator):
  """An input that can read any example by its number, and so resumes exactly.

  Training goes through the examples in a new order each epoch; evaluation reads each once, in
  order. Batches get a field `weight` of ones, unless the examples have their own, which is 0 in the
  rows that fill up the last batch of an evaluation. `__init__` should read no data.
  A subclass's `_PreprocessInputBatch` runs on the host, on the tensors of each replica's batch.
  """

  IS_LINGVOS = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Delete('resettable', 'file_datasource', 'max_replayed_examples')
    p.Define('shuffle', True, 'Whether training takes the examples in a random order.')
    return p

  @classmethod
  def ReadsByNumber(cls, params: Any) -> bool:
    """Whether a job calls `ReadExamples`. If not, it runs the ops of `_InputBatch`."""
    return True

  def NumExamples(self) -> int:
    """Returns the size of the data. If `num_samples` is set, only that many are used."""
    raise NotImplementedError(f'{type(self).__name__} does not define NumExamples.')

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    """Returns those examples as arrays [len(indices), ...]. It runs in a background thread."""
    raise NotImplementedError(f'{type(self).__name__} does not define ReadExamples.')

  def Fingerprint(self) -> int:
    """Takes the content of its `Corpora`; without any, only the number of examples."""
    count = self.NumExamples()  # It opens them.
    content = [one.fingerprint for one in self.Corpora()] or [int(count)]
    return fingerprint.Of(*content, self.params.num_samples)

  def FinishBatch(self, batch: NestedMap) -> NestedMap:
    """Maps the tensors of one replica's examples to those that the task gets."""
    return self._PreprocessInputBatch(batch)

  def ExampleSpec(self) -> NestedMap:
    """Returns a `tf.TensorSpec` for each field of one example.

    This default reads the first example. Override it so that preflight needs no data.
    """

    def Describe(rows: np.ndarray) -> tf.TensorSpec:
      rows = np.asarray(rows)
      if rows.dtype.kind in 'OSU':
        return tf.TensorSpec(rows.shape[1:], tf.string)
      return tf.TensorSpec(rows.shape[1:], tf.float32 if rows.dtype == np.float64 else rows.dtype)

    return self.ReadExamples(np.arange(min(self.NumExamples(), 1))).Transform(Describe)


class ArrayInputGenerator(IndexedInputGenerator):
  """An input whose examples fit in memory. A subclass defines `LoadArrays`."""

  def LoadArrays(self) -> NestedMap:
    """Returns all examples as arrays [examples, ...]. It is called once, on first use."""
    raise NotImplementedError(f'{type(self).__name__} does not define LoadArrays.')

  @functools.cached_property
  def _arrays(self) -> NestedMap:
    arrays = NestedMap(self.LoadArrays()).Transform(np.atleast_1d)
    lengths = {path: len(array) for path, array in arrays.FlattenItems()}
    if len(set(lengths.values())) != 1:
      raise errors.UserError(f"the arrays of input '{self.path}' differ in length: {lengths}.")
    return arrays

  def NumExamples(self) -> int:
    return len(self._arrays.Flatten()[0])

  def Fingerprint(self) -> int:
    return self._fingerprint

  @functools.cached_property
  def _fingerprint(self) -> int:
    return fingerprint.Of(*self._arrays.Flatten(), self.params.num_samples)

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    return self._arrays.Transform(lambda array: array.take(indices, axis=0))
