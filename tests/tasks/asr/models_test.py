"""The recognisers with CTC and with attention, and the listener that they share."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core.tensors import ctc
from tests.support import runs
from tests.support import samples
from tests.support import speech

CAUSAL = '; task.encoder.encoder.is_causal : True'


def Task(name, overrides=''):
  experiment = model_registry.GetExperiment(f'asr.an4.{name}', samples.TINY_ASR + overrides)
  return experiment.Task('Dev').Instantiate()


def Noise(*shape):
  return tf.constant(np.random.RandomState(0).uniform(-0.3, 0.3, shape), tf.float32)


@pytest.fixture(autouse=True)
def in_evaluation():
  with cluster_factory.SetEval(True):
    yield


@pytest.mark.parametrize('overrides', ['', CAUSAL])
def test_features_do_not_depend_on_the_loudness_and_end_in_the_tail(overrides):
  layer = Task('Ctc', overrides).encoder
  (loud, paddings), (soft, _) = (
    layer.Features(layer.theta, gain * Noise(2, 2000), tf.constant([2000, 0])) for gain in (1, 0.1)
  )
  np.testing.assert_allclose(loud, soft, atol=1e-3)
  # Frames take 201 samples, and start every 80.
  np.testing.assert_array_equal(np.sum(paddings == 0, 1), [23 + 8, 8])
  assert np.abs(loud[0, 1:23]).max(1).min() > 0 and not np.any(loud[0, 23:])


def test_a_causal_listener_hears_nothing_ahead():
  layer, waveform = Task('Ctc', CAUSAL).encoder, Noise(1, 4000)
  whole, start = (layer.FProp(layer.theta, waveform, tf.constant([n]))[0] for n in (4000, 2000))
  np.testing.assert_allclose(whole[:, :2], start[:, :2], atol=1e-5)
  assert layer.frame_seconds == 0.08 == 1 / layer.FramesPerSecond(layer.params)


@pytest.mark.parametrize('name', ['Ctc', 'Las'])
def test_a_transcript_is_the_same_alone_as_among_longer_ones(name):
  task, waveform = Task(name), Noise(2, 3000)
  both = task.Transcribe(task.theta, waveform, tf.constant([900, 3000]))
  alone = task.Transcribe(task.theta, waveform[:1, :900], tf.constant([900]))
  length = int(alone.length[0])
  assert length == both.length[0]
  for field in ('ids', 'times'):
    np.testing.assert_allclose(alone[field][0, :length], both[field][0, :length])
  np.testing.assert_allclose(alone.score, both.score[:1], 1e-4)


def test_with_all_the_say_ctc_scores_the_chosen_hypothesis():
  task, waveform, lengths = (
    Task('Las', '; task.ctc_rescoring : 1'),
    Noise(1, 3000),
    tf.constant([3000]),
  )
  found = task.Transcribe(task.theta, waveform, lengths)
  encoded, _ = task.encoder.FProp(task.theta.encoder, waveform, lengths)
  logits, frames = task.ctc.Logits(task.theta.ctc, encoded), tf.constant([encoded.shape[1]])
  loss = ctc.Loss(logits, frames, found.ids, found.length, task.input.tokenizer.sos_id, 1e9)
  np.testing.assert_allclose(found.score, -loss, 1e-5)


@pytest.mark.parametrize(
  ('name', 'overrides', 'message'),
  [
    ('Las', 'task.ctc_weight : 0', 'ctc_rescoring'),
    ('Ctc', 'task.encoder.frontend.sample_rate : 44100', "follows the input's, 8000"),
  ],
)
def test_fields_that_would_do_nothing_are_refused(name, overrides, message):
  with pytest.raises(errors.UserError, match=message):
    Task(name, f'; {overrides}')


@pytest.mark.slow
@pytest.mark.parametrize(('name', 'engine'), [('Ctc', 'session'), ('Las', 'pjrt')])
def test_tones_are_learned_from_a_folder(cli, name, engine):
  rng = np.random.RandomState(0)
  texts = {
    split: [' '.join(rng.choice(['am', 'is', 'fox'], rng.randint(1, 3))) for _ in range(count)]
    for split, count in (('train', 60), ('dev', 9))
  }
  data = speech.WriteCorpus(cli.folder / 'data', texts, rate=8000)
  overrides = samples.TINY_ASR + samples.Quick(300, 0.01) + '; input.batch_size : 8; '
  overrides += 'task.encoder.encoder.model_dim : 24; task.encoder.specaugment.freq_mask_count : 0'
  output = cli.Train(overrides, f'--data_dir={data}', f'--engine={engine}', model=f'asr.an4.{name}')
  assert 'is padding' in output and runs.Scores(cli.logdir / 'decoder_dev')[300]['wer'] < 0.2


def test_ctcs_own_text_is_chosen_when_the_beam_never_ends():
  task = Task('Las')
  theta, eos, blank = task.theta, task.input.tokenizer.eos_id, task.input.tokenizer.sos_id
  theta.softmax.bias_0 = 20 * tf.one_hot(5, 16) + 10 * tf.one_hot(eos, 16)
  theta.ctc.bias_0 = 50 * tf.one_hot(blank, 16)
  found = task.Transcribe(theta, Noise(1, 3000), tf.constant([3000]))
  assert found.length[0] == 0 and not found.unfinished[0]
