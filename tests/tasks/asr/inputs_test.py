import logging
import os
import shutil
import tracemalloc

import numpy as np
import pytest

from ciklo import model_registry
from ciklo.core.audio import recordings
from ciklo.core.audio import sound
from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.data import workers
from ciklo.core.text import corpus_writer
from ciklo.core.text import hub
from ciklo.tasks.asr import inputs
from ciklo.tasks.asr import tones
from ciklo.tools import examples
from tests.support import chats
from tests.support import speech


@pytest.fixture
def data(tmp_path, caplog):
  caplog.set_level(logging.INFO, 'ciklo')
  speech.WriteCorpus(tmp_path / 'data')
  return tmp_path / 'data'


def Params(folder, **fields):
  p = inputs.SpeechInput.Params().Set(data_dir=str(folder), batch_size=2, max_seconds=1.0)
  return p.Set(**fields)


def Input(folder, split='train', logdir='', **fields):
  with cluster_factory.Cluster(split != 'train', logdir=str(logdir)):
    return Params(folder, split=split, **fields).Instantiate()


def Everything(source):
  indices = np.arange(source.NumExamples())
  return source.ReadBucket(indices, source.Lengths(indices).max(0))


def Texts(source):
  return [text.decode() for text in Everything(source).text]


def Spelt(source):
  batch = Everything(source)
  return [source.prepared_tokenizer.Decode(labels) for labels in batch.labels]


def Logged(caplog, level=logging.WARNING):
  return '\n'.join(x.getMessage() for x in caplog.records if x.levelno == level)


@pytest.mark.parametrize('rate', [16000, 22050])
def test_an_example_is_its_recording_and_its_text(data, caplog, rate):
  source = Input(data, sample_rate=rate)
  batch, own = source.ReadExamples(np.array([4, 0])), source.prepared_tokenizer
  for key, spec in source.ExampleSpec().items():
    assert batch[key].shape[1:] == spec.shape and batch[key].dtype == spec.dtype.as_numpy_dtype
  assert batch.name.tolist() == [b'audio/train-4.wav', b'audio/train-0.wav']
  assert source.Lengths(np.array([4, 0])).tolist() == [[80, 9], [20, 3]]
  for i, text in enumerate(['be a bee', 'ab']):
    wanted = speech.Speak(text, rate)
    assert batch.samples[i] == len(wanted) and batch.length[i] == len(text) + 1
    np.testing.assert_allclose(batch.waveform[i, : len(wanted)], wanted, atol=2e-4)
    assert not batch.waveform[i, len(wanted) :].any()
    assert own.Decode(batch.labels[i, : len(text)]) == text == batch.text[i].decode()
    assert set(batch.labels[i, len(text) :]) == {own.eos_id}
  assert not Logged(caplog)


def test_a_bucket_has_the_same_examples_with_less_padding(data):
  source, indices = Input(data), np.array([2, 0])
  small, full = source.ReadBucket(indices, (20, 3)), source.ReadExamples(indices)
  assert source.BucketSpec((20, 3)).waveform.shape == [3200]
  np.testing.assert_array_equal(small.waveform, full.waveform[:, :3200])
  np.testing.assert_array_equal(small.labels, full.labels[:, :3])
  for sizes in (19, 3), (20, 2):
    with pytest.raises(errors.UserError, match=r'train-0.wav .* does not fit'):
      source.ReadBucket(indices, sizes)


def test_the_spec_needs_no_data():
  assert Input('', max_seconds=1.1).ExampleSpec().waveform.shape == [17600]
  with pytest.raises(errors.UserError, match='--data_dir is needed'):
    Input('').NumExamples()


def test_kept_samples_equal_those_of_the_files(tmp_path):
  folder = speech.WriteCorpus(tmp_path, rate=24000, suffix='.opus')
  sources = [Input(folder, max_kept_bytes=size) for size in (0, 60_000, 1 << 20)]
  assert [x.NumExamples() for x in sources] == [6] * 3
  assert [x.Corpora()[0].Length('samples') for x in sources] == [0, 9 * 1600, 25 * 1600]
  assert len({source.Fingerprint() for source in sources}) == 1
  for batch in map(Everything, sources):
    for name, waveform, count in zip(batch.name, batch.waveform, batch.samples, strict=True):
      np.testing.assert_array_equal(
        waveform[:count], sound.Read(f'{folder}/{name.decode()}', 16000)
      )


def test_a_file_that_changes_under_a_job_is_named(data):
  source = Input(data, max_kept_bytes=0)
  source.NumExamples()
  speech.WriteSound(data / 'audio/train-1.wav', speech.Speak('a'))
  with pytest.raises(errors.UserError, match=r'train-1.wav has changed'):
    Everything(source)


def test_a_later_job_decodes_nothing_though_the_data_have_moved(data, tmp_path, monkeypatch):
  first = Input(data, logdir=tmp_path / 'run')
  wanted = Everything(first)
  monkeypatch.delattr(sound, 'Blocks')
  second = Input(data.rename(tmp_path / 'moved'), logdir=tmp_path / 'run')
  np.testing.assert_array_equal(Everything(second).waveform, wanted.waveform)
  folders = {f'{tmp_path}/run/corpus/{x}' for x in os.listdir(tmp_path / 'run/corpus')}
  assert {x.folder for x in second.Corpora()} == folders


def test_the_fingerprint_follows_the_content_alone(data, tmp_path):
  def Of(folder):
    return Input(folder, logdir=tmp_path / 'run').Fingerprint()

  seen = {Of(data)}
  assert Of(shutil.copytree(data, tmp_path / 'copy', copy_function=shutil.copy)) in seen
  speech.WriteSound(data / 'audio/train-0.wav', speech.Speak('ba'))
  seen.add(Of(data))
  (data / 'train.tsv').write_text((data / 'train.tsv').read_text().replace('face', 'cafe'))
  assert len(seen | {Of(data)}) == 3


def test_an_index_that_was_stopped_goes_on_in_other_processes(data, tmp_path, monkeypatch, caplog):
  wanted, add = Input(data).Fingerprint(), recordings.Index._Add
  monkeypatch.setattr(recordings, '_GROUP', 1)
  monkeypatch.setattr(corpus_writer, '_KEEP_SECONDS', 0)
  monkeypatch.setattr(workers, '_ALONE_SECONDS', 0)

  def Stop(self, append, one):
    add(self, append, one)
    if one.entry.line == 4:
      raise KeyboardInterrupt

  with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
    patch.setattr(recordings.Index, '_Add', Stop)
    Input(data, logdir=tmp_path / 'run').NumExamples()
  source = Input(data, logdir=tmp_path / 'run')
  assert source.Fingerprint() == wanted and 'Going on with' in caplog.text
  np.testing.assert_array_equal(Everything(source).waveform, Everything(Input(data)).waveform)


@pytest.mark.parametrize(
  'spoil, problem',
  [
    (os.remove, 'does not exist'),
    (lambda path: os.truncate(path, 0), 'is empty'),
    (lambda path: os.truncate(path, 2000), 'is cut off'),
  ],
)
def test_a_bad_file_is_named_with_its_line(data, caplog, spoil, problem):
  spoil(data / 'audio/train-1.wav')
  named = f'{data}/train.tsv:3: {data}/audio/train-1.wav {problem}'
  with pytest.raises(errors.UserError, match=f'{named}.*input.skip_bad_files'):
    Input(data).NumExamples()
  assert Texts(Input(data, skip_bad_files=True)) == ['ab', 'a', 'face', 'be a bee', 'fed']
  assert f'1 of 6 recordings cannot be read, and are left out. {named}' in Logged(caplog)


def test_folders_without_lists_are_read_and_their_gaps_named(tmp_path):
  speech.WriteChapter(tmp_path / 'train-clean', ['AB', 'BA A'])
  speech.WritePairs(tmp_path / 'dev', ['A  B', ''], 8000, '.flac')
  speech.WritePairs(tmp_path / 'test', ['B'])
  assert Spelt(Input(tmp_path)) == ['AB', 'BA A'] and Spelt(Input(tmp_path, 'dev')) == ['A B', '']
  os.remove(tmp_path / 'test/0.txt')
  with pytest.raises(errors.UserError, match=r'test/0.wav has no text'):
    Input(tmp_path, 'test').NumExamples()
  os.remove(tmp_path / 'train-clean/19/198/19-198-0001.flac')
  with pytest.raises(errors.UserError, match=r'19-198.trans.txt:2: .*0001.flac does not exist'):
    Input(tmp_path).NumExamples()


def test_offsets_and_durations_choose_a_part(data):
  whole = sound.Read(speech.WriteSound(data / 'a.wav', speech.Speak(30 * 'a')), 16000)
  times = [{'offset': 1.25, 'duration': 0.5}, {'offset': 2}, {'duration': 1}, {'duration': 2.9}]
  path = data / 'test.jsonl'
  os.remove(data / 'test.tsv')
  speech.WriteList(path, [{'audio_filepath': 'a.wav', 'text': 'a', **x} for x in times])
  batch = Everything(Input(data, 'test'))
  assert batch.samples.tolist() == [8000, 16000, 16000, 48000] and batch.name[0] == b'a.wav@1.25'
  np.testing.assert_array_equal(batch.waveform[0, :8000], whole[20000:28000])
  speech.WriteList(path, [{'audio_filepath': 'a.wav', 'text': 'a', 'duration': 5}])
  with pytest.raises(errors.UserError, match=r'test.jsonl:1: .*ends after 3.00 s'):
    Input(data, 'test').NumExamples()


@pytest.mark.parametrize(
  'fields, past, message',
  [
    ({'max_seconds': 0.7}, ['be a bee'], r'input.max_seconds (0.8 would fit all)'),
    ({'max_length': 8}, ['be a bee'], 'input.max_length (9 would fit all)'),
    ({'max_labels_per_second': 10, 'repeats_take_two': True}, ['be a bee'], 'up to 11.3 labels'),
    ({'max_labels_per_second': 10}, [], ''),
  ],
)
def test_training_leaves_out_what_an_evaluation_keeps(data, caplog, fields, past, message):
  texts = speech.TEXTS['train']
  assert Texts(Input(data, **fields)) == [text for text in texts if text not in past]
  shutil.copy(data / 'train.tsv', data / 'dev.tsv')
  source = Input(data, 'dev', **fields)
  assert Spelt(source) == texts and Everything(source).samples.max() == 12800
  lines = Logged(caplog).splitlines()
  assert len(lines) == 2 * len(past)
  for line, split, fate in zip(lines, ['train', 'dev'], ['left out', 'kept whole'], strict=False):
    assert line.startswith(f"1 of the 6 recordings of '{split}'") and message in line
    assert f'audio/train-4.wav ({split}.tsv:6). They are {fate}' in line


def test_limits_that_cannot_be_kept_are_refused(data):
  with pytest.raises(errors.UserError, match=r'dev-1.wav.*num_buckets'):
    Input(data, 'dev', max_seconds=0.3, num_buckets=0).NumExamples()
  with pytest.raises(errors.UserError, match='None is left to train on'):
    Input(data, max_seconds=0.05).NumExamples()


def test_the_vocabulary_is_that_of_training(data, caplog):
  speech.WriteCorpus(data, {'dev': ['ab', 'aXY']})
  assert Spelt(Input(data, 'dev')) == ['ab', 'a\ufffd\ufffd']
  assert 'unknown to the vocabulary, 2 of 5. The first is audio/dev-1.wav' in Logged(caplog)


def test_empty_texts_are_silence_and_many_are_a_warning(data, caplog):
  speech.WriteCorpus(data, {'dev': ['', 'a'], 'test': ['', 'a', ' ']})
  assert Everything(Input(data, 'dev')).length.tolist() == [1, 2] and not Logged(caplog)
  assert Spelt(Input(data, 'test')) == ['', 'a', '']
  assert "2 of the 3 recordings of 'test' have an empty text" in Logged(caplog)


def test_examples_shows_the_labels_and_the_name(data):
  experiment = model_registry.GetExperiment('asr.an4.Ctc', data_dir=str(data))
  text = '\n'.join(examples.Run(experiment, 'Dev', 1))
  assert 'cab⟨end⟩⟧\n  name: audio/dev-0.wav' in text.lower()


@pytest.mark.slow
def test_memory_does_not_grow_with_the_corpus(data, tmp_path):
  def Peak(count):
    speech.WriteList(data / 'train.tsv', [{'audio': 'audio/train-0.wav', 'text': 'ab'}] * count)
    tracemalloc.start()
    assert Input(data, logdir=tmp_path / 'run').NumExamples() == count
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak

  small = Peak(1000)
  assert Peak(3000) - small < 2000 * 100  # The samples of one take 12,800 bytes.


def test_the_case_changes_the_labels_alone(data):
  source = Input(data, 'dev', text_case='upper')
  assert (Spelt(source), Texts(source)) == (['CAB', 'DEAF'], ['cab', 'deaf'])


def test_other_data_than_those_of_training_are_scored_whole(data, tmp_path, caplog):
  other = speech.WritePairs(tmp_path / 'other', ['a', 'b', 'c', 'd'])
  assert Spelt(Input(other, 'test', train_input=Params(data))) == list('abcd')
  assert len(Texts(Input(other, 'test', train_input=Params(other)))) == 1
  assert 'held out of training, since the data have no such split' in caplog.text


def test_a_hub_tokenizer_needs_no_training_split(data, tmp_path):
  os.remove(data / 'train.tsv')
  own = hub.HubTokenizer.Params().Set(**chats.WriteTokenizer(tmp_path / 'model'))
  assert Spelt(Input(data, 'dev', tmp_path / 'run', tokenizer=own)) == ['cab', 'deaf']


@pytest.mark.parametrize(
  'field, value',
  [
    ('split', 'val'),
    ('sample_rate', 16),
    ('max_seconds', 0),
    ('text_case', 'title'),
    ('repeats_take_two', True),
    ('columns', ['audio']),
    ('max_kept_bytes', -1),
  ],
)
def test_a_bad_field_is_named(data, field, value):
  with pytest.raises(errors.UserError, match=f'{field} is .*; it has to be'):
    Input(data, **{field: value}).NumExamples()


def test_synthetic_speech_has_the_pitches_of_its_text():
  p = inputs.SyntheticSpeech.Params().Set(batch_size=1, num_recordings=12)
  source = p.Instantiate()
  batch, pitches = Everything(source), np.array(list(tones.PITCHES.values()))
  assert Spelt(source) == Texts(source) != Texts(p.Copy().Set(split='dev').Instantiate())
  np.testing.assert_array_equal(Everything(p.Instantiate()).waveform, batch.waveform)
  for waveform, text in zip(batch.waveform, Texts(source), strict=True):
    levels = np.abs(np.fft.rfft(waveform.reshape(-1, 160), 320))[:, pitches // 50]
    loud = levels.argmax(1)[levels.max(1) > 8]
    heard = [list(tones.PITCHES)[i] for i in loud[np.diff(loud, prepend=-1) != 0]]
    letters = text.replace(' ', '')
    assert heard == [c for i, c in enumerate(letters) if letters[i - 1 : i] != c]
