"""Tokenizers, the ops on texts, and the batches of inputs that keep their order."""

import contextlib
import pathlib
import tempfile

import numpy as np

from ciklo import compat as tf
from ciklo.core import base_input_generator
from ciklo.core import cluster_factory
from ciklo.core import datasource
from ciklo.core import generic_input
from ciklo.core import input_generator_helper
from ciklo.core import ops
from ciklo.core import py_utils
from ciklo.core import tokenizers
from ciklo.core import wpm_encoder
from tests.support import twins

_TEXTS = ['the cat  sat', '', 'A cat, the héro <noise>', 'the the the the the the the', ' sat\t']
_WORDS = ['<eps>', '<S>', '</S>', '<UNK>', 'the', 'cat', 'sat', 'a', 't', ' ']
_PIECES = ['<unk>', '<s>', '</s>', *'▁thecas,', 'at', 'th', '▁th', '▁the', '▁c', '▁cat', 'he', '▁s']
_PIECES += ['r', 'o']
_LINES = ['x' * (i * 7 % 11 + 1) for i in range(17)]


def Case(*variants, **more):
  return twins.Case(*variants, gradients=False, compiles=False, **more)


@contextlib.contextmanager
def Files(*contents):
  """Yields a path for each list of lines."""
  with tempfile.TemporaryDirectory() as folder:
    for i, rows in enumerate(contents):
      pathlib.Path(folder, str(i)).write_text(''.join(f'{row}\n' for row in rows), 'utf-8')
    yield [f'{folder}/{i}' for i in range(len(contents))]


def Now(tensors, times=1, start=lambda session: None):
  """Returns their values while their files exist, so many times or until they end."""
  found = []
  with tf.Session() as session, contextlib.suppress(tf.errors.OutOfRangeError):
    start(session)
    for _ in range(times):
      found.append(session.run(tensors))
  return found


def BothWays(p, length=6, texts=_TEXTS):
  own = p.Instantiate()
  ids, labels, paddings = own.StringsToIds(tf.constant(texts), length)
  lengths = tf.cast(tf.reduce_sum(1 - paddings, 1), tf.int32)
  return Now([ids, labels, paddings, own.IdsToStrings(labels, lengths)])


_SHORTEST = {'pad_to_max_length': False, 'append_eos': False}


@Case({}, _SHORTEST)
def Ascii(fields):
  return BothWays(tokenizers.AsciiTokenizer.Params().Set(**fields), 24)


@Case({}, _SHORTEST, {'tokens_delimiter': ''}, {'tokens_delimiter': ', '})
def VocabFile(fields):
  with Files([f'{word}\t{i}' for i, word in enumerate(_WORDS)]) as [path]:
    p = tokenizers.VocabFileTokenizer.Params().Set(token_vocab_filepath=path, **fields)
    return BothWays(p, 9 if fields is _SHORTEST else 6)


@Case()
def VocabFileWithCounts():
  with Files([f'{word.lower()}\t0.5' for word in _WORDS[::-1]]) as [path]:
    p = tokenizers.VocabFileTokenizer.Params().Set(token_vocab_filepath=path)
    spelt = p.Instantiate().IdsToStrings([[4, 5, 99], [1, 2, 3]], [3, -1])
    ngrams = ops.ngram_id_to_token([[4, 5]], [2], ngram_vocab_filepath=path, ngram_separator='+')
    return Now([spelt, ngrams]), BothWays(p.Set(load_token_ids_from_vocab=False))


@Case({}, {'append_eos': False})
def Bpe(fields):
  codes = ['<unk> 0', '<s> 0', '</s> 0', 'th@@ 9', 'e 8', 'c@@ 7', 'at 5', 's@@ 2']
  with Files(codes, ['the 3,4', 'cat 5,6', 'sat 7,6']) as (pieces, words):
    p = tokenizers.BpeTokenizer.Params().Set(codes_filepath=pieces, words_to_ids_filepath=words)
    return BothWays(p.Set(**fields), 8, _TEXTS[:3])


@Case({}, _SHORTEST, {'merge_prob': 0.0})
def Wpm(fields):
  with Files(_PIECES) as [path]:
    return BothWays(tokenizers.WpmTokenizer.Params().Set(vocab_filepath=path, **fields), 12)


@Case()
def WpmEncoder():
  with Files([f'{piece}\t0.1' for piece in _PIECES]) as [path]:
    own = wpm_encoder.WpmEncoder(path)
    ids, pieces = own.Encode(_TEXTS[2])
    return ids, pieces, own.Decode(ids), own.unk_id, own.sentence_start_id, own.sentence_end_id


@Case()
def Tables():
  given = {'vocab': ['<s>\t7', '</s>\t3', '<unk>\t50', 'a\t2'], 'load_token_ids_from_vocab': True}
  with Files(["'Hel'", "'lo_'", "',_'", "'7_'", "'é_'"]) as [path]:
    spelt = Now(ops.ml_perf_subword_id_to_string([[0, 1, 3, 2, 4, 1]], [6], vocab_filepath=path))
  return [
    spelt,
    ops.vocab_token_to_id(['a', 'b', '<s>'], **given),
    ops.vocab_token_to_id('a', vocab=given['vocab']),
    ops.vocab_id_to_token([2, 4, 7, -1], **given),
    ops.token_in_vocab(['a', 'b'], **given),
    ops.static_map_string_int([['b', 'z']], keys=['a', 'b']),
    ops.static_map_int_string([[5, 1]], keys=[9, 5], vals=['a', 'b'], unk='?'),
    ops.static_map_int_int([1, 2], vals=[4, 8]),
    ops.ascii_to_token_id(['ab'], maxlen=4),
    ops.id_to_ascii([[5, 6, 2]], [3]),
  ]


@Case(0, 25)
def PackSequences(size):
  src, tgt = twins.Ids('src', 8, 36), twins.Ids('tgt', 9, 36)
  places = ops.pack_sequences(src, tgt, size, 6, 9)
  where = places.tgt_segment_ids, places.tgt_indices_in_input
  names = tf.strings.as_string(tf.range(36))
  return [
    [tf.cast(x, tf.float32) for x in places],
    ops.apply_packing(twins.Input('x', 36, 9, 2), -1.0, *where),
    ops.apply_packing(twins.Input('y', 36), 0.0, *where),
    ops.apply_packing(names, '|', *where),
  ]


@Case(False, True)
def PackSingleSequence(in_order):
  places = ops.pack_single_sequence(twins.Ids('lengths', 11, 60) + 2, 17, in_order)
  return [tf.cast(x, tf.float32) for x in places]


@Case(True, False)
def Mass(mask_target):
  """One span at either end, so that each row has two outcomes; both are among the rows."""
  ids, weights = (
    np.int32([[4, 5, 6, 7, 8, 9, 2, 0], [4, 5, 2, 2, 2, 2, 2, 2]]),
    twins.Paddings([7, 3], 8),
  )
  found = ops.mass(
    *(tf.tile(x, [32, 1]) for x in (ids, 1 - weights)),
    [7, 3] * 32,
    mask_id=3,
    vocab_size=10,
    mask_minlen=2,
    random_start_prob=0.0,
    keep_prob=0.0,
    rand_prob=0.0,
    mask_prob=1.0,
    mask_target=mask_target,
  )
  return np.unique(np.concatenate(Now(found)[0], 1).astype(int), axis=0)


@Case()
def Splits():
  fields = {'a': tf.range(7), 'b': twins.Ids('b', 9, 7, 2)}
  return input_generator_helper.SplitDictOfTensors(fields, 3)


class Lines(base_input_generator.BaseSequenceInputGenerator):
  def _DataSourceFromFilePattern(self, file_pattern, **unused):
    def Process(source_id, record):
      ones = tf.ones([tf.strings.length(record)], tf.int32)
      return py_utils.NestedMap(ones=ones, source=source_id), tf.size(ones)

    batch, batch.keys_ = generic_input.GenericInput(
      Process,
      file_pattern=file_pattern,
      dynamic_padding_dimensions=[0, -1],
      dynamic_padding_constants=[7, 0],
      **self.CommonInputOpArgs(),
    )
    return batch


@Case({}, {'flush_every_n': 5})
def Buckets(fields):
  with Files(_LINES) as [path], cluster_factory.SetRequireSequentialInputOrder(True):
    folder, _, name = path.rpartition('/')
    source = datasource.PrefixedDataSource.Params().Set(
      file_pattern_prefix=folder, file_pattern=name, file_type='text'
    )
    p = Lines.Params().Set(bucket_upper_bound=[4, 9], bucket_batch_limit=[3, 2], **fields)
    return Now(p.Set(file_datasource=source).Instantiate().GetPreprocessedInputBatch(), 7)


@Case()
def Iota():
  records, _ = generic_input.GenericInput(
    lambda record: ([record], 1),
    file_pattern='iota:3',
    bucket_upper_bound=[1],
    bucket_batch_limit=[4],
    require_sequential_order=True,
  )
  return Now(records)


class Ranges(base_input_generator.TFDataSequenceInputGenerator):
  def LoadDataset(self, file_pattern):
    return tf.data.TextLineDataset(file_pattern)

  def ProcessDataset(self, dataset):
    def Process(line):
      ids = tf.range(tf.strings.length(line))
      return py_utils.NestedMap(ids=ids, ids_paddings=tf.zeros(tf.shape(ids)))

    return dataset.map(Process, num_parallel_calls=None)

  def GetSequenceLength(self, example):
    return tf.size(example.ids)

  def _InputShape(self, key):
    return [None] if key.startswith('ids') else super()._InputShape(key)


@Case(do_eval=True)
def TFDataSequences():
  with Files(_LINES) as [path], cluster_factory.SetRequireSequentialInputOrder(True):
    p = Ranges.Params().Set(bucket_upper_bound=[4, 9], bucket_batch_limit=[3, 2], num_samples=12)
    own = p.Set(file_pattern=path).Instantiate()
    return Now(own.GetPreprocessedInputBatch(), 9, own.Initialize)


@Case(
  {'use_within_batch_mixing': True},
  {'all_zero_source_id_without_within_batch_mixing': False},
  {
    'batch_mixing_partition_boundaries': [2],
    'all_zero_source_id_without_within_batch_mixing': False,
  },
)
def SourceOfPatterns(fields):
  def Outline(p):
    own = {k: v for k, v in p.IterParams() if k in ('file_pattern', 'weights', 'source_id_offset')}
    return [p.cls.__name__, own, list(map(Outline, p.sub)) if 'sub' in p else None]

  p = Lines.Params().Set(file_pattern=[('a', 1), ('b', 2), ('c', 4)], **fields)
  return Outline(base_input_generator.FilePatternToDataSource(p))
