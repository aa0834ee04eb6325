"""Lingvo's kinds of input in a job: what they give, that they repeat, and what they refuse."""

import collections
import contextlib
import io
import threading
import time

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import base_input_generator
from ciklo.core import batch_utils
from ciklo.core import cluster_factory
from ciklo.core import datasource
from ciklo.core import errors
from ciklo.core import generic_input
from ciklo.core import ops
from ciklo.core import tokenizers
from ciklo.core.nested_map import NestedMap
from ciklo.executors.base import monitor
from ciklo.executors.inputs import prefetch
from ciklo.executors.inputs import preprocessed
from ciklo.executors.inputs import streams
from ciklo.tasks.asr import frontend
from ciklo.tools import audio_lib

pytestmark = pytest.mark.filterwarnings('ignore:Seed .* from outer graph')


def Source(p, do_eval=False, replicas=1):
  with cluster_factory.Cluster(do_eval, replicas):
    return streams.MakeSource('Data', p)


def Steps(source, count, start=0, replicas=1):
  """Returns training's steps from `start` on, as arrays [replicas, rows, ...]."""
  position, found = start * replicas * source.batch_size, []
  with contextlib.closing(streams.Training(source, replicas, position, start, 1)) as stream:
    while len(found) < count:
      found.append(next(stream).arrays.Transform(lambda x: x[0]))
  return found


def Evaluated(p, field='x'):
  """Returns a field's values for the examples of one evaluation."""
  source = Source(p, do_eval=True)
  stacks = streams.OnePass(source, 1, source.Size() or 1000, 1)
  return [x for one in stacks for x in one.arrays[field][0, 0, : one.examples[0]].tolist()]


def AssertResumes(source, field='x'):
  whole = [step[field].tolist() for step in Steps(source, 9)]
  assert source.exact and len(set(map(str, whole))) == 9
  assert [step[field].tolist() for step in Steps(source, 4, start=5)] == whole[5:]


def Now(tensors, times=1):
  with tf.compat.v1.Session() as session:
    return [session.run(tensors) for _ in range(times)]


@pytest.fixture
def graph():
  with tf.Graph().as_default() as own:
    own.seed = 1
    yield own


@pytest.fixture(scope='module')
def tiny(tmp_path_factory):
  """The fields for ten examples [2], each of which holds its label."""
  path, labels = f'{tmp_path_factory.mktemp("tiny")}/ckpt', np.arange(10, dtype=np.uint8)
  tf.raw_ops.SaveV2(
    prefix=path,
    tensor_names=['x_train', 'y_train'],
    shape_and_slices=['', ''],
    tensors=[np.stack([labels, labels], 1), labels],
  )
  return {'ckpt': path, 'data_shape': (2,), 'batch_size': 4}


class Doubled(base_input_generator.BaseTinyDatasetInput):
  def _Preprocess(self, raw):
    return 2 * raw


class DoubledItself(Doubled):
  def _InputBatch(self):
    return super()._InputBatch()


@pytest.mark.parametrize('cls', [Doubled, DoubledItself])
def test_a_tiny_data_set_is_preprocessed_and_evaluated_once(tiny, cls):
  p = cls.Params().Set(num_samples=7, **tiny)
  assert Evaluated(p, 'data') == [[2 * i, 2 * i] for i in range(7)]
  source = Source(p)
  AssertResumes(source, 'sample_ids')
  assert (source.ReplayLimit() is None) == (cls is Doubled)


def test_random_preprocessing_resumes_without_reading_from_the_start(tiny, monkeypatch):
  class Noisy(Doubled):
    def _PreprocessInputBatch(self, batch):
      return NestedMap(x=tf.random.uniform([4]), same=tf.equal(batch.data[:, 0], 2 * batch.label))

  monkeypatch.setattr(preprocessed, 'SEEDED_BATCHES', 3)
  source = Source(Noisy.Params().Set(**tiny))
  AssertResumes(source)
  assert Steps(source, 1, start=10**9)[0].same.all()


def test_any_indexed_input_may_preprocess_its_batches():
  class Squares(base_input_generator.ArrayInputGenerator):
    def LoadArrays(self):
      return {'n': np.arange(5)}

    def _PreprocessInputBatch(self, batch):
      return NestedMap(batch, x=batch.n**2)

  assert Evaluated(Squares.Params().Set(batch_size=2)) == [0, 1, 4, 9, 16]


def test_a_tiny_data_set_that_does_not_repeat_ends_with_unweighted_rows(tiny, graph):
  batch = Doubled.Params().Set(repeat=False, **tiny).Instantiate().GetPreprocessedInputBatch()
  found = Now(batch, 3)
  assert sorted(i for x in found for i in x.sample_ids) == list(range(10))
  assert found[2].weight.tolist() == [1, 1, 0, 0]
  with pytest.raises(tf.errors.OutOfRangeError):
    Now(batch, 4)


@pytest.mark.parametrize(
  'field, value',
  [('ckpt', '/no/such'), ('data', 'x'), ('data_shape', (3,)), ('label_dtype', tf.int32)],
)
def test_a_tiny_data_set_names_the_field_that_does_not_fit(tiny, field, value):
  with pytest.raises(errors.UserError, match=rf'input\.{field}\b'):
    Doubled.Params().Set(**tiny | {field: value}).Instantiate().NumExamples()


class Numbers(base_input_generator.BaseSequenceInputGenerator):
  """Each record is a number, whose key is its last digit."""

  @classmethod
  def Params(cls):
    p = super().Params().Set(bucket_upper_bound=[9], bucket_batch_limit=[4], resettable=True)
    p.Define('noise', False, 'Whether to add a fraction.')
    p.Define('heeds_weights', True, 'Whether it passes them on.')
    return p

  def _DataSourceFromFilePattern(
    self, file_pattern, input_source_weights=None, input_source_id_offset=0
  ):
    def Process(source_id, record):
      x = tf.strings.to_number(record)
      noise = tf.random.uniform([]) if self.params.noise else 0
      return NestedMap(x=tf.raw_ops.DeepCopy(x=x) + noise, source=source_id), x % 10

    return generic_input.GenericInput(
      Process,
      file_pattern=file_pattern,
      input_source_weights=input_source_weights if self.params.heeds_weights else None,
      source_id_offset=input_source_id_offset,
      **self.CommonInputOpArgs(),
    )[0]


@pytest.fixture
def files(tmp_path):
  """The patterns of the numbers below 30, and of 100 to 104."""
  for name, numbers in (('a', range(30)), ('b', range(100, 105))):
    (tmp_path / name).write_text(''.join(f'{i}\n' for i in numbers))
  return f'text:{tmp_path}/a', f'text:{tmp_path}/b'


def test_threads_with_random_numbers_and_a_vast_buffer_resume_exactly(files):
  p = Numbers.Params().Set(file_pattern=files[0], noise=True, num_batcher_threads=8)
  AssertResumes(Source(p.Set(file_random_seed=0, file_buffer_size=10**10)))


@pytest.mark.parametrize('within', [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_mixture_keeps_its_shares_resumes_and_is_evaluated_once(files, within):
  p = Numbers.Params().Set(
    file_pattern=list(zip(files, [1, 3], strict=True)),
    use_within_batch_mixing=within,
    all_zero_source_id_without_within_batch_mixing=False,
  )
  source = Source(p)
  steps = Steps(source, 200)
  x, sources = (np.concatenate([step[name] for step in steps]) for name in ('x', 'source'))
  assert (sources == (x >= 100)).all() and sources.mean() == pytest.approx(0.75, abs=0.08)
  assert (sources.min(1) < sources.max(1)).any() == within
  assert source.exact and (Steps(source, 1, start=150)[0].x == steps[150].x).all()
  assert sorted(Evaluated(p)) == [*range(30), *range(100, 105)]


def test_weights_that_an_input_drops_are_reported(files, caplog):
  pairs = list(zip(files, [1, 3], strict=True))
  Source(
    Numbers.Params().Set(file_pattern=pairs, use_within_batch_mixing=True, heeds_weights=False)
  )
  assert 'does not pass input_source_weights on' in caplog.text


@pytest.mark.parametrize(
  'fields, message',
  [
    ({'file_pattern': [('iota:1', 1, 'encoder')]}, 'bprop_variable_filters'),
    ({'file_pattern': [('a', 1), 'b']}, r"entry 'b'"),
    ({'file_pattern': [('a', 1), ('b', -1)]}, r'datasource\.weights'),
    ({'file_pattern': [('a', 1), ('b', 1)], 'batch_mixing_partition_boundaries': [2]}, '1 to 1'),
    ({'file_pattern': 'a', 'file_datasource': datasource.SimpleDataSource.Params()}, 'only one'),
    ({'bucket_adjust_every_n': 5}, 'bucket_adjust_every_n'),
    ({'file_datasource': datasource.TFDataServiceSource.Params()}, 'reads its input itself'),
  ],
)
def test_what_cannot_be_read_is_refused(fields, message):
  with pytest.raises(errors.UserError, match=message):
    Source(Numbers.Params().Set(**fields))


def test_a_curriculum_follows_the_step_on_two_replicas_and_after_a_resume(files):
  stages = [datasource.SimpleDataSource.Params().Set(file_pattern=x) for x in files]
  own = datasource.CurriculumDataSource.Params().Set(sub=stages, boundaries=[3])
  source = Source(Numbers.Params().Set(file_datasource=own), replicas=2)
  for start in (0, 2):
    late = [(x.x >= 100).mean() for x in Steps(source, 5 - start, start, replicas=2)]
    assert late == [0, 0, 0, 1, 1][start:]


@pytest.mark.parametrize('replicas', [1, 2])
def test_buckets_of_one_padded_shape_keep_their_sizes(replicas):
  p = Numbers.Params().Set(bucket_upper_bound=[4, 9], bucket_batch_limit=[5, 2])
  steps = Steps(Source(p.Set(file_pattern='iota:100'), replicas=replicas), 12, replicas=replicas)
  found = {(step.x.shape, *set((step.x.ravel() % 10 < 5).tolist())) for step in steps}
  assert found == {((replicas, 5), True), ((replicas, 2), False)}


def test_a_subclass_may_declare_a_field_that_its_base_has_gained():
  p = Numbers.Params()
  p.Define('pad_to_max_seq_length', True, 'Its own.')
  assert p.Instantiate().params.pad_to_max_seq_length


def test_outputs_of_unknown_rank_are_padded_and_a_key_continues_an_eager_stream():
  def Process(record):
    ones = tf.numpy_function(lambda x: np.ones([2, int(x) + 1], np.int32), [record], tf.int32)
    return [ones], 1

  stream = generic_input.GenericInputV2Create(
    Process,
    file_pattern='iota:4',
    bucket_upper_bound=[1],
    bucket_batch_limit=[2],
    require_sequential_order=True,
    dynamic_padding_dimensions=[1],
    dynamic_padding_constants=[7],
  )
  first, second = (generic_input.GenericInputV2GetNext(*stream)[0][0].numpy() for _ in range(2))
  assert first.tolist() == [[[1, 7]] * 2, [[1, 1]] * 2] and second.shape == (2, 2, 4)


def test_replicas_share_the_records(graph):
  [records], _ = generic_input.ReplicatedGenericInput(
    lambda record: ([tf.strings.to_number(record)], 1),
    num_replicas=2,
    replica_device_fn=lambda _: '',
    file_pattern='iota:6',
    bucket_upper_bound=[1],
    bucket_batch_limit=[3],
    num_input_replicas=2,
    input_replica_id=1,
  )
  assert sorted(Now(records)[0]) == [1, 1, 3, 3, 5, 5]


class Ranges(base_input_generator.TFDataSequenceInputGenerator):
  """A pattern is the bounds of a range. Python, which is said to hold no state, doubles each."""

  @classmethod
  def Params(cls):
    p = super().Params().Set(bucket_upper_bound=[50], bucket_batch_limit=[4])
    p.Define('repeat_with_sentinel', False, 'For a RepeatableTFDatasetTransform.')
    p.Define('double', lambda x: 2 * x, 'What Python does.')
    return p

  def LoadDataset(self, file_pattern):
    return tf.data.Dataset.range(*map(int, file_pattern.split('-'))).map(lambda x: NestedMap(x=x))

  def ProcessDataset(self, dataset):
    def Process(example):
      x = tf.numpy_function(self.params.double, [example.x], tf.int64, stateful=False)
      return NestedMap(example, x=tf.reshape(x, []), noise=tf.random.uniform([]))

    return dataset.map(Process, **self._map_args)

  def GetSequenceLength(self, example):
    return example.x

  def _InputShape(self, key):
    return ()


def test_a_tf_data_mixture_resumes_and_counts_what_is_too_long(caplog):
  p = Ranges.Params().Set(file_pattern=[('0-5', 1), ('20-30', 2)], use_within_batch_mixing=True)
  AssertResumes(Source(p), 'noise')
  assert sorted(Evaluated(p)) == [2 * i for i in (*range(5), *range(20, 26))]
  assert 'past its last bucket, 50: 4 so far' in caplog.text


def test_a_closed_stream_leaves_no_thread_in_python():
  """One that is still there when the interpreter shuts down may abort the process."""
  inside = collections.Counter()

  def Slow(x):
    inside[threading.get_ident()] += 1
    time.sleep(0.02)
    inside[threading.get_ident()] -= 1
    return x

  source = Source(Ranges.Params().Set(file_pattern='0-9', double=Slow, prefetch_buffer_size=999))
  with prefetch.Prefetcher(streams.Training(source, 1, 0, 0, 999), monitor.Monitor()):
    while not inside:
      time.sleep(0.01)
  assert 'input' not in [x.name for x in threading.enumerate()]
  for _ in range(5):
    assert not any(inside.values())
    time.sleep(0.01)


def test_a_source_starts_by_itself_marks_the_end_of_a_pass_and_is_reset(graph):
  class Counted(datasource.TFDatasetSource):
    def GetDataset(self):
      return tf.data.Dataset.range(2).map(lambda x: NestedMap(bucket_keys=x))

  source = datasource.RepeatableTFDatasetTransform.Params().Set(sub=Counted.Params()).Instantiate()
  source.SetInputGenerator(Ranges.Params().Set(repeat_with_sentinel=True).Instantiate())
  key = source.GetNext().bucket_keys
  with tf.compat.v1.Session() as session:
    assert [session.run(key), session.run(key)] == [0, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match='REPEAT_SENTINEL_'):
      session.run(key)
    assert session.run(key) == 0
    source.Reset(session)
    assert session.run(key) == 0


def test_a_transform_takes_the_batches_of_files_to_their_end(files):
  class Negated(Numbers):
    def Negate(self, dataset):
      return dataset.map(lambda batch: NestedMap(x=-batch.x))

  own = datasource.SimpleDataSource.Params().Set(file_pattern=files[1])
  own = datasource.CustomTFDatasetTransform.Params().Set(sub=own, fn='Negate')
  assert Evaluated(Negated.Params().Set(file_datasource=own)) == [-100, -101, -102, -103, -104]


def test_a_mixer_gives_zeros_for_the_fields_that_a_source_lacks():
  class One(datasource.TFDatasetSource):
    def GetDataset(self):
      return tf.data.Dataset.from_tensors(NestedMap({self.params.name: 5}))

  parts = [One.Params().Set(name=name) for name in 'ab']
  p = datasource.TFDatasetMixer.Params().Set(sub=parts, broadcast_dataset_structures=True)
  found = {(x.a, x.b, x.source_id) for x in p.Instantiate().GetDataset().as_numpy_iterator()}
  assert found == {(5, 0, 0), (0, 5, 1)}


def test_a_function_defines_an_input_and_the_size_of_its_batches():
  def Pairs(end, size=2, ignored=1):
    return tf.data.Dataset.range(0, end, ignored).batch(size).map(lambda x: {'x': x})

  cls = base_input_generator.DefineTFDataInput('Own', Pairs, ['ignored'], {'end': 'num_samples'})
  p = cls.Params().Set(num_samples=5)
  assert (cls.__module__, p.args.GetKeys(), Source(p).batch_size) == (__name__, ['size'], 2)
  assert Evaluated(p) == list(range(5))


def test_examples_are_parsed_and_the_last_short_batch_is_evaluated(tmp_path):
  class Parsed(base_input_generator.BaseDataExampleInputGenerator):
    def GetFeatureSpec(self):
      return {'n': tf.io.FixedLenFeature([], tf.int64)}

    def _PreprocessInputBatch(self, batch):
      return NestedMap(x=batch.n + 1)

  with tf.io.TFRecordWriter(f'{tmp_path}/a') as writer:
    for i in range(21):
      features = {'feature': {'n': {'int64_list': {'value': [i]}}}}
      writer.write(tf.train.Example(features=features).SerializeToString())
  p = Parsed.Params().Set(input_files=f'{tmp_path}/a', dataset_type=tf.data.TFRecordDataset)
  assert Evaluated(p.Set(batch_size=4, parallel_readers=2)) == list(range(1, 22))
  AssertResumes(Source(p))


def test_packed_rows_are_the_batch_and_what_has_no_place_is_counted(caplog):
  class Packed(Numbers):
    def _PreprocessInputBatch(self, batch):
      places = ops.pack_sequences(*[tf.ones_like(batch.x) * 3] * 2, 2, 4, 4)
      return NestedMap(x=ops.apply_packing(batch.x, 0, places[0], places[2]))

  source = Source(Packed.Params().Set(file_pattern='iota:100'))
  AssertResumes(source)
  assert source.batch_size == 2 and 'pack_sequences has no place for: 2 so far' in caplog.text


def test_mass_hides_its_share_in_spans_anywhere():
  tf.random.set_seed(1)
  ids = np.tile(np.arange(100, 111), [300, 1])
  found = ops.mass(ids, np.ones(ids.shape), [10] * 300, 3, 9, span_len=2, random_start_prob=1.0)
  chosen, src = found.tgt_weights.numpy()[:, :10] > 0, found.src_ids.numpy()[:, :10]
  assert (chosen.sum(1) == 5).all() and (src == ids[:, :10])[~chosen].all()
  assert ((np.diff(chosen.astype(int), prepend=0) > 0).sum(1) <= 3).all()
  assert chosen.mean(0).min() > 0.25
  kinds = np.bincount(np.digitize(src[chosen], [4, 9])) / chosen.sum()
  assert kinds == pytest.approx([0.8, 0.1, 0.1], abs=0.04)


def test_a_cached_call_runs_once_and_a_permutation_is_new_each_pass(graph):
  [drawn] = ops.cached_call(lambda: tf.random.uniform([]), [tf.float32])
  found = Now([drawn, ops.random_permutation_sequence(9, 9, repeat=True)], 2)
  assert found[0][0] == found[1][0] and list(found[0][1]) != list(found[1][1])
  assert sorted(found[1][1]) == list(range(9))


def Listed(folder, text, **fields):
  (folder / 'vocab').write_bytes(text.encode())
  p = tokenizers.VocabFileTokenizer.Params()
  return p.Set(token_vocab_filepath=f'{folder}/voc*', **fields).Instantiate()


def test_ids_that_a_vocabulary_gives_hold_in_both_directions(tmp_path):
  own = Listed(tmp_path, '\ufeffcat\t9\r\n<s>\t4\r\n\r\n</s>\t5\r\n<unk>\t0\r\n')
  ids, labels, _ = own.StringsToIds(['cat dog'], None)
  assert ids.numpy().tolist() == [[4, 9, 0]] and labels.numpy().tolist() == [[9, 0, 5]]
  assert own.IdsToStrings(labels, [3]).numpy().tolist() == [b'cat <unk> </s>']


@pytest.mark.parametrize(
  'text, message',
  [
    ('<unk>\t0\n<s>\t0.5\n', r'vocab:2: .* set load_token_ids_from_vocab to False'),
    ('<unk>\t7\n<s>\t7\n', 'vocab:2: .* no id of its own'),
    ('<unk>\t0\n<s>\t1\n', 'no line for </s>'),
  ],
)
def test_a_vocabulary_without_usable_ids_is_refused(tmp_path, text, message):
  with pytest.raises(errors.UserError, match=message):
    Listed(tmp_path, text).StringsToIds(['a'], 3)


@pytest.mark.parametrize(
  'text, message', [('', 'a file with lines'), ('a 1\n \nb 2;3\n', 'words:3: .* not of the form')]
)
def test_a_table_of_words_that_cannot_be_read_is_refused(tmp_path, text, message):
  (tmp_path / 'words').write_text(text)
  with pytest.raises(errors.UserError, match=message):
    ops.bpe_words_to_ids(['a'], f'{tmp_path}/words')


def test_a_word_takes_each_next_join_with_merge_prob(tmp_path):
  tf.random.set_seed(1)
  (tmp_path / 'v').write_text(
    '\n'.join(['<unk>', '<s>', '</s>', '▁', 'a', 'b', '▁a', '▁ab']), 'utf-8'
  )
  p = tokenizers.WpmTokenizer.Params().Set(vocab_filepath=f'{tmp_path}/v', merge_prob=0.6)
  labels = p.Instantiate().StringsToIds(['ab'] * 2000, 4)[1].numpy()
  assert np.bincount(labels[:, 0])[[3, 6, 7]] / 2000 == pytest.approx([0.4, 0.24, 0.36], abs=0.04)


def test_a_tokenizer_in_lingvos_style_is_readied_and_keeps_its_fields():
  class Own(tokenizers.BaseTokenizer):
    def _StringsToIdsImpl(self, strs, max_length, append_eos, languages):
      self._id = tf.Variable(0)
      return [tf.fill([4, max_length], self._id)] * 3

    def Initialize(self, sess):
      sess.run(self._id.assign(self.eos_id))

  class Tokenised(Numbers):
    def _InputBatch(self):
      return NestedMap(x=self.tokenizer.StringsToIds(['a'] * 4, 1)[0])

  p = Tokenised.Params().Set(tokenizer=Own.Params().Set(target_eos_id=102), num_samples=1)
  assert Evaluated(p) == [[102]]


def test_sizes_are_converted_by_the_number_of_replicas():
  with cluster_factory.Cluster(num_splits_per_client=4):
    assert batch_utils.scale_split_to_infeed(8, True) == 8
    assert batch_utils.scale_infeed_to_global(8, True) == 32
    assert batch_utils.scale_global_to_infeed(8, True) == 2
    with pytest.raises(errors.UserError, match='evenly by 4'):
      batch_utils.scale_global_to_worker(6)


def test_a_recording_gets_the_features_of_the_front_end():
  soundfile, flac = pytest.importorskip('soundfile'), io.BytesIO()
  samples = np.random.RandomState(0).randint(-9000, 9000, 2000).astype(np.int16)
  soundfile.write(flac, samples, 16000, format='FLAC')
  wav = audio_lib.DecodeFlacToWav(flac.getvalue())
  rate, audio = audio_lib.DecodeWav(wav)
  assert rate == 16000 and (32768 * audio.numpy()[:, 0] == samples).all()
  assert audio_lib.AudioToMfcc(16000, audio, 25, 10, 13).shape == [1, 11, 13]
  layer = frontend.MelAsrFrontend.Params().Set(noise_scale=0).Instantiate()
  wanted = layer(NestedMap(src_inputs=samples[None], paddings=tf.zeros([1, 2000]))).src_inputs
  np.testing.assert_allclose(audio_lib.ExtractLogMelFeatures(wav), wanted, 1e-5)


class OwnTokenizer(base_input_generator.BaseInputGenerator):
  def __init__(self, params):
    super().__init__(params)
    self.CreateChild('tokenizer', tokenizers.AsciiTokenizer.Params())


def test_any_input_turns_ids_into_text_with_its_child_tokenizer():
  own = OwnTokenizer.Params().Instantiate()
  _, labels, _ = own.tokenizer.StringsToIds(tf.constant(['ab c']), 6)
  assert own.IdsToStrings(labels, [4]).numpy().tolist() == [b'ab c']
  with pytest.raises(errors.UserError, match="OwnTokenizer has no tokenizer under the key 'src'"):
    own.IdsToStrings(labels, [4], key='src')
