"""What all recognisers share, with one that tells tones by their frequency."""

import base64
import io
import json
import os
import threading
import tracemalloc
from urllib import parse

import jiwer
import numpy as np
import pytest
from tensorboard import context
from tensorboard.backend.event_processing import data_provider
from tensorboard.backend.event_processing import plugin_event_multiplexer
from tensorboard.plugins import base_plugin
from tensorboard.plugins.audio import audio_plugin
from tensorboard.plugins.audio import metadata as audio_metadata
import tensorflow as tf

from ciklo import model_registry
from ciklo import predictor
from ciklo.core import errors
from ciklo.core import program
from ciklo.executors import driver
from ciklo.tasks.asr import figures
from ciklo.tools import predict
from ciklo.tools.report import page
from ciklo.tools.report import reading
from tests.support import commands
from tests.support import runs
from tests.support import tones

soundfile = pytest.importorskip('soundfile', reason='needs the extra `audio`')

HEARD = {
  'right': 'ab c',
  'wrong': 'ab ba cc',
  'silent': '',
  'long': 'abcabcabca bbbbb ccc cab',
  'short': 'c',
}
PLAYED = {name: played for name, (played, _) in tones.RECORDINGS.items()}


@pytest.fixture(scope='module')
def run(tmp_path_factory):
  with commands.Commands(tmp_path_factory.mktemp('tones')) as own:
    own.Train(model=tones.KEY)
  return own.logdir


@pytest.fixture(scope='module')
def exported(run):
  predictor.Export(str(run), out := str(run.parent / 'exported'))
  return out


@pytest.fixture(scope='module')
def served(exported):
  return predictor.Predictor(exported)


@pytest.fixture(scope='module')
def signatures(exported):
  loaded = tf.saved_model.load(exported)
  yield loaded.signatures  # They need it to stay alive.


def Answers(served, *paths, batch_size=None):
  lines = []
  predict.Run(served, list(map(str, paths)), None, batch_size, lines.append)
  return list(map(json.loads, lines))


def Write(path, played, rate=tones.RATE):
  path.parent.mkdir(exist_ok=True)
  soundfile.write(path, tones.Played(played, rate), rate)
  return path


def AssertScores(scores, references):
  for name, unit, process in (
    ('wer', 'word', jiwer.process_words),
    ('cer', 'character', jiwer.process_characters),
  ):
    wanted = process(references, list(HEARD.values()))
    assert scores[name] == pytest.approx(getattr(wanted, name))
    for kind in ('insertions', 'deletions', 'substitutions'):
      assert scores[f'{unit}_{kind}'] == getattr(wanted, kind)


def test_the_decoder_scores_normalized_texts_and_records_them_as_they_are(run):
  references = [text for _, text in tones.RECORDINGS.values()]
  AssertScores(runs.Scores(run / 'decoder_dev')[2], ['ab c', *references[1:]])
  records = runs.Records(run / 'decoder_dev', 2)
  assert {x['name']: x['hypothesis'] for x in records} == HEARD
  assert [x['reference'] for x in records] == references
  assert [x['errors'] for x in records] == [0, 2, 0, 0, 0]
  assert [x['score'] for x in records] == [-4, -8, 0, -24, -1]
  assert 'REF: ab <b> cc a\nHYP: ab ba  cc *\n' in (run / 'decoder_dev/errors.txt').read_text()


def test_no_normalization_and_a_limit_that_holds_all():
  overrides = "task.normalization : 'none'; input.max_seconds : 30.0"
  with driver.Driver(model_registry.GetExperiment(tones.KEY, overrides)) as own:
    own.Scorer(program.DecodeProgram, 'Dev').Run(0, (records := []).append)
  assert [x['errors'] for x in records] == [2, 2, 0, 2, 0]
  assert records[3]['hypothesis'] == 'abcabcabcabbbbb ccc cab'
  assert [x.get('notices') for x in records] == [None] * 3 + [{'unfinished': True}, None]
  with pytest.raises(errors.UserError, match='normalization'):
    model_registry.GetExperiment(tones.KEY, "task.normalization : 'x'").Task('Dev').Instantiate()


@pytest.mark.slow
def test_the_other_engine_cuts_and_decodes_alike(run, cli):
  pytest.importorskip('jax', reason='needs the extra `pjrt`')
  cli.Train('', '--engine=pjrt', model=tones.KEY)
  assert runs.Records(cli.logdir / 'decoder_dev', 2) == runs.Records(run / 'decoder_dev', 2)


def test_tensorboard_and_the_report_play_the_clips(run):
  events = plugin_event_multiplexer.EventMultiplexer(size_guidance={'tensors': 0})
  events.AddRunsFromDirectory(str(run)).Reload()
  provider = data_provider.MultiplexerDataProvider(events, str(run))
  plugin = audio_plugin.AudioPlugin(base_plugin.TBContext(data_provider=provider))
  asking, text = context.RequestContext(), page.Render([reading.Read(str(run))])
  tags = plugin._index_impl(asking, '')['decoder_dev']
  assert len(tags) == text.count('<audio controls') == 3 and 'media-src data:' in text
  for tag, about in tags.items():
    [name] = [x for x in HEARD if about['description'].startswith(f'<pre>{x}\nreference: ')]
    content = events.SummaryMetadata('decoder_dev', tag).plugin_data.content
    assert audio_metadata.parse_plugin_metadata(content).encoding == audio_metadata.Encoding.WAV
    steps = plugin._audio_response_for_run(asking, '', 'decoder_dev', tag, 0)
    assert [(x['step'], x['contentType']) for x in steps] == [(1, 'audio/wav'), (2, 'audio/wav')]
    for step in steps:
      wav = provider.read_blob(asking, blob_key=parse.parse_qs(step['query'])['blob_key'][0])
      samples, rate = soundfile.read(io.BytesIO(wav), dtype='float32')
      assert rate == tones.RATE and np.array_equal(samples, tones.Played(PLAYED[name]))
    assert base64.b64encode(wav).decode() in text and f'hypothesis: {HEARD[name]}<' in text
    [said] = events.Tensors('decoder_dev', f'{tag}/text')[-1].tensor_proto.string_val
    assert f'hypothesis: {HEARD[name]}<' in said.decode() and b'<b>' not in said
  assert 'reference: ab &lt;b&gt; cc a' in text and '<b>' not in text
  assert (run / 'decoder_dev/figures/samples_spectrograms-00000002.png').exists()


def test_the_shown_recordings_do_not_depend_on_the_order():
  def Shown(numbers):
    metric = figures.Samples(1000)
    for i in numbers:
      one = figures.Heard(f'{i}', np.zeros(9), 99.0, '$\\', '', ['$\\', 'x'], np.array([0, 50]))
      metric.Update(one.name, lambda one=one: one)
    return [x.metadata.summary_description for x in metric.Summary('x').value][1::2]

  shown = Shown(range(100))
  assert shown == Shown(range(99, -1, -1)) and len(set(shown)) == 3
  assert all('(the first 10 s of 99.0)' in x for x in shown)


@pytest.mark.parametrize('rate', [tones.RATE, 44100])
def test_plain_tensorflow_gets_the_texts_of_the_decoder(signatures, rate):
  waves = [tones.Played(x, rate) for x in PLAYED.values()]
  samples = list(map(len, waves))
  padded = np.stack([np.pad(x, [0, max(samples) - len(x)], constant_values=0.9) for x in waves])
  found = signatures['padded'](waveform=padded, rate=rate, samples=samples)
  assert [x.decode() for x in found['hypothesis'].numpy()] == list(HEARD.values())
  for i, one in enumerate(waves):
    alone = signatures['serving_default'](waveform=one[None], rate=rate)
    assert {k: x[0] for k, x in alone.items()} == {k: x[i] for k, x in found.items()}


@pytest.mark.parametrize(
  'inputs, message',
  [
    ({'rate': 0}, 'sample rate has to be from 1,000'),
    ({'rate': -8000}, 'sample rate has to be from 1,000'),
    ({'rate': 2**31 - 1}, 'sample rate has to be from 1,000'),
    ({'waveform': [[0, np.nan]]}, 'NaN'),
    ({'waveform': [[0, 900.0]]}, 'Divide samples of 16 bits'),
    ({'waveform': np.zeros([0, 2], 'f'), 'samples': np.int32([])}, 'no rows'),
    ({'samples': [3]}, 'from 0 to the length'),
    ({'samples': [1, 1]}, 'a number for each row'),
  ],
)
def test_the_export_names_bad_input(signatures, inputs, message):
  given = {'waveform': [[0.0, 0.0]], 'rate': 8000, 'samples': [2], **inputs}
  with pytest.raises(tf.errors.InvalidArgumentError, match=message):
    signatures['padded'](**{k: tf.constant(x) for k, x in given.items()})


def test_the_predictor_takes_a_path_or_samples(served, tmp_path, caplog):
  assert served.Transcribe(Write(tmp_path / 'a.flac', PLAYED['long'], 22050)) == HEARD['long']
  assert served.Transcribe(tones.Played('cab', 16000), 16000) == 'cab'
  assert served.Transcribe([], 16000) == '' and not caplog.records
  assert served.Transcribe(str(Write(tmp_path / 'b.wav', 'a' * 11))) == 'a' * 11
  assert 'short of its end' in caplog.text
  for arguments, message in (
    ([[0.0]], 'samples with their rate'),
    (['a.wav', 8000], 'a path without a rate'),
    ([[0.0], 8000.5], "'rate' takes int32"),
    ([[np.nan], 8000], "'waveform' takes float32"),
    ([np.zeros([9, 2]), 8000], r'not \(1, 9, 2\)'),
    ([[0.0], 16], 'sample rate has to be'),
    ([np.int16([900]), 8000], 'Divide samples of 16 bits'),
    ([tmp_path / 'none.wav'], 'none.wav'),
  ):
    with pytest.raises(errors.UserError, match=message):
      served.Transcribe(*arguments)


@pytest.mark.parametrize('batch_size', [1, 3, None])
def test_files_get_the_records_of_the_decoder(run, served, tmp_path, batch_size):
  paths = [Write(tmp_path / f'{name}.wav', played) for name, played in PLAYED.items()]
  assert Answers(served, *paths, batch_size=batch_size) == [
    {'file': str(path), 'hypothesis': x['hypothesis'], 'score': x['score']}
    for path, x in zip(paths, runs.Records(run / 'decoder_dev', 2), strict=True)
  ]


def test_a_folder_gives_its_recordings_at_any_depth_and_counts_the_rest(served, tmp_path, caplog):
  with pytest.raises(errors.UserError, match='holds no WAV'):
    Answers(served, tmp_path)
  for name, played in (('b.WAV', 'b'), ('a/x.mp3', 'a'), ('c.ogg', 'c'), ('.hidden.wav', 'a')):
    Write(tmp_path / name, played, 48000)
  (tmp_path / 'a/back').symlink_to(tmp_path)
  (tmp_path / 'a/x.txt').write_text('a')
  (tmp_path / 'd.mp4').write_bytes(b'\0')
  assert [x['hypothesis'] for x in Answers(served, tmp_path)] == ['a', 'b', 'c']
  assert '2 of the 5 files' in caplog.text and 'd.mp4' in caplog.text
  with pytest.raises(errors.UserError, match='no --format or --column'):
    predict.Run(served, [str(tmp_path)], 'text', 1, print)


def test_a_pipe_is_read_and_named(served, tmp_path):
  os.mkfifo(pipe := tmp_path / 'pipe')
  found = []
  for content in (Write(tmp_path / 'a.flac', 'cab').read_bytes(), b'no sound'):
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    found += Answers(served, pipe)
  assert found[0]['hypothesis'] == 'cab' and found[1]['error'].startswith(f'{pipe} is damaged')


@pytest.mark.slow
def test_a_bad_file_is_named_and_loses_no_other(run, cli):
  folder = cli.folder / 'sounds'
  Write(folder / 'a.wav', 'a' * 11)
  (folder / 'b.wav').touch()
  # Its first pieces are transcribed before the NaN is read.
  soundfile.write(folder / 'c.wav', np.append(np.zeros(150_000), np.nan), tones.RATE, 'FLOAT')
  Write(folder / 'd.wav', PLAYED['long'])
  output = cli.Tool('predict', str(run), 'sounds', '--out=out.jsonl', status=2)
  runs.AssertOneMessage(output, '2 of 4 examples are bad')
  assert 'sounds/b.wav is empty' in output and 'sounds/c.wav has samples that are not' in output
  a, b, c, d = map(json.loads, (cli.folder / 'out.jsonl').read_text().splitlines())
  assert a['notices'] == {'unfinished': True} and d['hypothesis'] == HEARD['long']
  assert b.keys() == c.keys() == {'file', 'error'}


def test_a_long_file_takes_no_more_memory_than_a_short_one(served, tmp_path):
  peaks = []
  for repeats in (30, 150):
    path = Write(tmp_path / 'a.wav', 'abcabcabc/' * repeats)
    tracemalloc.start()
    try:
      assert served.Transcribe(path).split() == ['abcabcabc'] * repeats
      peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
      tracemalloc.stop()
  assert peaks[1] < 1.5 * peaks[0]
