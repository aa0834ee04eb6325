"""Whisper against what `transformers` computed; dev/whisper_models.py records that."""

import json

from hypothesis import given
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo import predictor
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core.nested_map import NestedMap
from ciklo.core.text import hub_files
from ciklo.core.text import hub_weights
from ciklo.executors import driver
from ciklo.tasks.asr import whisper_features
from ciklo.tasks.asr import whisper_text
from tests.support import exports
from tests.support import llamas
from tests.support import runs
from tests.support import whispers

RESULTS, (WAVEFORM, SAMPLES) = whispers.RESULTS, whispers.Recordings()
REAL, SHORT = 'openai/whisper-tiny', 'task.search.max_new_tokens : 5'
BEAM = "task.search.method : 'beam'; task.search.length_normalization : 0"


@pytest.fixture
def evaluating():
  with cluster_factory.SetEval(True):
    yield


def Overrides(fields):
  return '; '.join(f'task.{key} : {value!r}' for key, value in fields.items())


def Loaded(*args, **changes):
  return llamas.Loaded(whispers.Experiment(*args, **changes))


def Transcribed(task, waveform=WAVEFORM, samples=SAMPLES):
  out = task.Transcribe(task.theta, tf.constant(waveform), tf.constant(samples))
  out = out.Transform(np.asarray)
  rows = zip(out.ids, out.length, strict=True)
  out.texts = [task.input.prepared_tokenizer.Decode(ids[:length]) for ids, length in rows]
  return out


def Batch(task, rows=(0,)):
  batch = task.input.ReadExamples(np.array(rows))
  return NestedMap(batch, weight=np.ones(len(rows), np.float32)).Transform(tf.constant)


def Decoded(running):
  running.Decode('Dev', (records := []).append)
  return [x['hypothesis'] for x in sorted(records, key=lambda x: x['name'])]


def AssertScoresAsRecorded(task, wanted):
  p, batch = task.encoder.params, Batch(task)
  frames = 2 * p.max_positions
  features = whisper_features.LogMel(WAVEFORM[:1, : SAMPLES[0]], p.num_bins, frames, frames)
  np.testing.assert_allclose(
    features.numpy()[0, [0, 1, 30, 61, 90, -1], ::19], wanted['features'], atol=1e-4
  )
  found = task.ComputePredictions(task.theta, batch)
  assert found.labels.numpy()[0, : len(wanted['labels'])].tolist() == wanted['labels']
  np.testing.assert_allclose(found.logits[0, :8, 40:44], wanted['logits'], atol=5e-4)
  loss, count = task.ComputeLoss(task.theta, found, batch)[0]['loss']
  assert count == len(wanted['labels']) and float(loss) == pytest.approx(wanted['loss'], abs=1e-4)


@pytest.mark.parametrize('model', ['multilingual', 'english'])
def test_features_labels_logits_and_loss_are_those_of_transformers(tmp_path, evaluating, model):
  AssertScoresAsRecorded(Loaded(tmp_path, "task.language : 'en'", model), RESULTS[model])


@pytest.mark.parametrize(
  'model, number',
  [
    ('english', 0),
    ('multilingual', 1),
    *(pytest.param('multilingual', i, marks=pytest.mark.slow) for i in (0, 2)),
  ],
)
def test_greedy_texts_are_those_of_transformers(tmp_path, evaluating, model, number):
  case = RESULTS[model]['cases'][number]
  out = Transcribed(Loaded(tmp_path, Overrides(case['fields']), model))
  assert out.texts == case['texts'] and out.unfinished.all()


@pytest.mark.slow
def test_the_real_model_agrees_with_transformers(tmp_path, evaluating):
  whispers.WriteData(tmp_path)
  try:
    hub_files.Locate(REAL, hub_weights.WEIGHTS)
  except hub_files.Missing as error:
    pytest.skip(str(error))

  def Task(overrides):
    overrides += '; task.search.max_new_tokens : 12'
    return llamas.Loaded(model_registry.GetExperiment(whispers.KEY, overrides, '', str(tmp_path)))

  params = model_registry.GetExperiment(whispers.KEY).task
  for field, value in params.cls.PretrainedFields(params, hub_files.ReadConfig(REAL, {})).items():
    assert field.startswith('input.') or params.Get(field) == value
  AssertScoresAsRecorded(Task("task.language : 'en'; input.max_length : 16"), RESULTS[REAL])
  for case in RESULTS[REAL]['cases']:
    out = Transcribed(Task(Overrides(case['fields'])))
    assert out.texts == case['texts'] and not out.unfinished.any()
  # The same speech, with 0.5 and then 3 seconds of silence ahead of it.
  late = np.stack([np.pad(WAVEFORM[0], (x, 48_000 - x)) for x in (8_000, 48_000)])
  out = Transcribed(Task(BEAM), late, np.int32([late.shape[1]] * 2))
  assert out.texts == [whispers.SPEECH['en']] * 2
  for times, start in zip(out.times[:, :4], (0.5, 3), strict=True):
    assert start <= times[0] < start + 0.5 < times[3] < start + SAMPLES[0] / 16_000


@pytest.mark.parametrize('margin', runs.Slow([None, 0, 0.1, 100], [0.1]))
def test_a_row_depends_neither_on_its_neighbours_nor_on_its_padding(tmp_path, evaluating, margin):
  task = Loaded(tmp_path, f'task.encoder.margin_seconds : {margin}; {SHORT}')
  waveform, samples = WAVEFORM.copy(), np.int32([9_001, SAMPLES[1]])
  waveform[0, samples[0] :] = np.nan
  alone = Transcribed(task, waveform[:1, : samples[0]], samples[:1])
  beside = Transcribed(task, waveform, samples)
  for key in ('ids', 'score', 'times'):
    np.testing.assert_allclose(alone[key][0], beside[key][0], atol=1e-4)
  assert alone.times.max() < samples[0] / 16_000


def test_with_a_margin_it_is_the_model_of_a_window_that_short(tmp_path, evaluating):
  task = Loaded(tmp_path, 'task.encoder.margin_seconds : 0.2')
  found, paddings = task.encoder.FProp(task.theta.encoder, WAVEFORM, np.int32([9_600, 20_000]))
  np.testing.assert_array_equal(np.sum(1 - paddings, 1), [40, 73])
  short = task.encoder.params.Copy().Set(name='short', max_positions=40, margin_seconds=None)
  wanted, _ = short.Instantiate().FProp(task.theta.encoder, WAVEFORM[:1, :9_600], np.int32([9_600]))
  np.testing.assert_allclose(found[0, :40], wanted[0], atol=1e-4)


def test_a_beam_scores_its_output_as_one_pass_over_it_does(tmp_path, evaluating):
  free = {'suppress_tokens': [], 'begin_suppress_tokens': []}
  task = Loaded(tmp_path, f'{BEAM}; {SHORT}', generation_config=free)
  out = Transcribed(task)
  batch = NestedMap(waveform=WAVEFORM, samples=SAMPLES, labels=out.ids).Transform(tf.constant)
  log_probs = tf.nn.log_softmax(task.ComputePredictions(task.theta, batch).logits[:, 3:])
  assert out.unfinished.all() and out.length.tolist() == [5, 5]
  np.testing.assert_allclose(
    out.score, np.sum(tf.gather(log_probs, out.ids, batch_dims=2), 1), 1e-4
  )


def test_what_does_not_fit_the_model_is_counted_and_no_part_of_the_loss(tmp_path, evaluating):
  task = Loaded(tmp_path, "task.language : 'en'")
  batch = Batch(task, [0, 0, 0])
  batch.samples, batch.length = batch.samples + [0, 16_000, 0], batch.length + [0, 0, 20]
  batch.waveform = tf.pad(batch.waveform, [[0, 0], [0, 16_000]])
  batch.labels = tf.pad(batch.labels, [[0, 0], [0, 20]])
  metrics, _ = task.FProp(task.theta, batch)
  assert float(metrics['too_long'][0]) == pytest.approx(2 / 3)
  assert float(metrics['loss'][0]) == pytest.approx(RESULTS['multilingual']['loss'], abs=1e-4)


def test_a_detected_language_is_no_label(tmp_path, evaluating):
  task = Loaded(tmp_path)
  _, count = task.FProp(task.theta, Batch(task))[0]['loss']
  assert count == len(RESULTS['multilingual']['labels']) - 1


def test_the_language_that_a_model_was_saved_with_holds_unless_one_is_set(tmp_path):
  for overrides, wanted in (('', 'de'), ("task.language : 'es'", 'es')):
    task = Loaded(tmp_path, overrides, generation_config={'language': '<|de|>'})
    assert task.generation.languages == [task.input.prepared_tokenizer.special_ids[f'<|{wanted}|>']]


def test_texts_come_back_without_the_space_and_the_prompt(tmp_path):
  own = Loaded(tmp_path).input.prepared_tokenizer
  assert isinstance(own, whisper_text.WhisperTokenizer)

  def Prompted(text):
    return [own.sos_id, own.special_ids['<|en|>'], *own.Encode([text])[0], own.eos_id]

  @given(st.text().map(str.strip) | st.just('a <|en|>'))
  def Check(text):
    assert own.Decode(Prompted(text)) == text
    assert b''.join(spelt[i] for i in Prompted(text)).decode() == (text and f' {text}')

  spelt = own.TokenBytes()
  Check()
  texts = ['', 'a día']
  assert own.EncodeInGraph(tf.constant(texts)).to_list() == own.Encode(texts)
  ids = Prompted(texts[1])
  assert own.DecodeInGraph(tf.constant([ids]), [len(ids)]).numpy()[0].decode() == texts[1]


@pytest.mark.parametrize(
  'overrides, changes, message',
  [
    ("task.language : 'English'", {}, "task.language is 'English'.* one of de en es zh"),
    ('task.language : 3', {}, 'language is 3'),
    ("task.task : 'summarize'", {}, "one of 'transcribe', 'translate'"),
    ("task.language : 'de'", {'model': 'english'}, 'only transcribes English'),
    ('input.sample_rate : 8000', {}, 'sample_rate is 8000'),
    ('input.max_seconds : 3', {}, r'max_seconds is 3.* 2\.0\]'),
    ('task.search.max_length : 4', {}, "above the prompt's 4 ids"),
    ('task.encoder.margin_seconds : -1', {}, 'margin_seconds is -1'),
    ('', {'config': {'model_type': 'llama'}}, "has model_type 'llama'"),
    ('', {'config': {'decoder_layers': 1}}, r'have decoder\.layers\.1.* has no place'),
    ('', {'config': {'num_mel_bins': 80}}, 'has feature_size 128'),
    ('', {'preprocessor_config': {'hop_length': 80}}, 'has hop_length 80'),
    (
      '',
      {'generation_config': {'suppress_tokens': [999]}},
      r'has suppress_tokens .*999.* below 269',
    ),
    ('', {'generation_config': {'language': 'german'}}, "has the language 'german'; set task"),
  ],
)
def test_what_it_cannot_follow_is_named(tmp_path, evaluating, overrides, changes, message):
  with pytest.raises(errors.UserError, match=message):
    Transcribed(Loaded(tmp_path, overrides, **changes))


@pytest.mark.slow
def test_the_decoder_and_the_export_give_the_texts_of_transformers(tmp_path):
  wanted = RESULTS['multilingual']['cases'][1]['texts']
  with exports.Exported(whispers.KEY, whispers.Write(tmp_path), tmp_path) as (_, records, served):
    assert [x['hypothesis'] for x in sorted(records, key=lambda x: x['name'])] == wanted
    for waveform, samples, text in zip(WAVEFORM, SAMPLES, wanted, strict=True):
      assert served.Transcribe(waveform[:samples], 16_000) == text


@pytest.mark.slow
def test_the_other_engine_gives_the_texts_of_transformers(tmp_path):
  pytest.importorskip('jax', reason='needs the extra `pjrt`')
  with driver.Driver(whispers.Experiment(tmp_path), engine='pjrt') as running:
    assert Decoded(running) == RESULTS['multilingual']['cases'][1]['texts']


@pytest.mark.slow
def test_fine_tuning_learns_the_texts_and_needs_its_source_only_at_first(cli):
  own = f"{whispers.Write(cli.folder)}; task.language : 'en'; task.encoder.margin_seconds : 0.1"
  own += "; task.encoder.remat : 'blocks'; task.decoder.remat : 'blocks'; input.batch_size : 2"
  own += '; train.learning_rate : 0.05; train.max_steps : '
  (cli.folder / 'model/generation_config.json').write_text('{"is_multilingual": true}')
  cli.Train(own + '0', f'--data_dir={cli.folder}', '--job=trainer', model=whispers.KEY)
  for path in (cli.folder / 'model').iterdir():
    path.unlink()
  cli.Train(own + '300', f'--data_dir={cli.folder}', model=whispers.KEY)
  assert runs.Scores(cli.logdir / 'decoder_dev')[300]['wer'] == 0


@pytest.mark.slow
def test_adapters_train_and_go_back_into_the_layout_of_transformers(tmp_path):
  own = f'{whispers.Write(tmp_path)}; train.lora.rank : 2; train.learning_rate : 0.02'
  experiment = model_registry.GetExperiment(whispers.KEY, own, '', str(tmp_path))
  with driver.Driver(experiment) as running:
    before = running.Evaluate('Dev')['loss']
    running.Train(30)
    assert (after := running.Evaluate('Dev')['loss']) < before - 0.5
    running.Save(f'{tmp_path}/run/train')
  options = predictor.SafetensorsOptions()
  predictor.Export(f'{tmp_path}/run', out := f'{tmp_path}/out', None, options, whispers.KEY, own)
  source, tuned = map(hub_weights.ReadWeights, (f'{tmp_path}/model', out))
  assert {k: x.shape for k, x in source.items()} == {k: x.shape for k, x in tuned.items()}
  for name, x in source.items():
    adapted = name.endswith(('proj.weight', 'fc1.weight', 'fc2.weight'))
    assert np.array_equal(np.float32(x), tuned[name]) != adapted, name
  assert json.loads((tmp_path / 'out/preprocessor_config.json').read_text())['feature_size'] == 128
  task = Loaded(tmp_path, f'task.pretrained : {out!r}')
  with cluster_factory.SetEval(True):
    assert float(task.FProp(task.theta, Batch(task, [0, 1]))[0]['loss'][0]) == pytest.approx(
      after, abs=1e-4
    )
