import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo import predictor as serving
from ciklo.core import base_model_params
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import program
from ciklo.core.decoding import transducer as search
from ciklo.core.layers.recurrent import cells
from ciklo.core.tensors import rnnt
from ciklo.params import recipes
from ciklo.tasks.asr import inputs
from ciklo.tasks.asr import predictor
from ciklo.tasks.asr import transducer
from tests.support import runs
from tests.support import samples

KEY = 'tests.tasks.asr.transducer_test.Tiny'
LSTM = 'task.decoder.context : 0'


@model_registry.RegisterSingleTaskModel
class Tiny(base_model_params.SingleTaskModelParams):
  def Train(self):
    p = inputs.SyntheticSpeech.Params()
    return p.Set(batch_size=8, sample_rate=8000, max_words=2, num_buckets=1)

  def Dev(self):
    return self.Train().Set(split='dev', num_recordings=20)

  def Task(self):
    p = transducer.Transducer.Params().Set(name='asr', joint_dim=24)
    p.encoder.frontend.Set(num_bins=16, fft_overdrive=False)
    p.encoder.specaugment.Set(freq_mask_max_bins=0, time_mask_max_frames=0)
    p.encoder.encoder.Set(model_dim=24, num_layers=1, num_heads=2, hidden_dim=32, kernel_size=5)
    p.decoder.Set(embedding_dim=8, hidden_dim=16)
    return recipes.CosineAdam(p, 0.01, 200)

  def ProgramSchedule(self):
    return program.SimpleProgramScheduleForTask('Train', 200, ['Dev'], 0, -1)


def Task(overrides=''):
  return model_registry.GetExperiment(KEY, overrides).Task('Dev').Instantiate()


def Batch(task, count=3):
  rows = task.input.ReadExamples(np.arange(count))
  return rows.Filter(lambda x: x.dtype != object).Transform(tf.constant)


@pytest.fixture
def in_evaluation():
  with cluster_factory.SetEval(True):
    yield


@pytest.mark.parametrize(
  'fields', [{'context': 1}, {'context': 3}, {'context': 0, 'cell': cells.GRUCell.Params()}]
)
def test_the_predictors_steps_equal_one_pass_and_see_only_their_context(fields, in_evaluation):
  p = predictor.Predictor.Params().Set(name='p', vocab_size=6, start_id=1, output_dim=3, **fields)
  layer, labels = p.Instantiate(), tf.constant([[2, 3, 4, 5, 0], [4, 3, 4, 5, 0]])
  states, whole = [layer.Start(layer.theta, 2)], layer.FProp(layer.theta, labels)
  for column in tf.unstack(labels, axis=1):
    states.append(layer.Step(layer.theta, states[-1], column))
  np.testing.assert_allclose(np.stack([x.output for x in states], 1), whole, atol=1e-5)
  differ = np.abs(whole[0] - whole[1]).max(1) > 1e-6
  assert np.flatnonzero(differ).tolist() == list(range(1, 1 + (p.context or 5)))


def test_the_loss_is_a_weighted_mean_over_labels(in_evaluation):
  task = Task('task.ctc_weight : 0.25')
  batch = Batch(task)
  batch.weight = tf.constant([1, 0, 0.5])
  predictions = task.ComputePredictions(task.theta, batch)
  metrics, _ = task.ComputeLoss(task.theta, predictions, batch)
  frames, blank = np.int32(1 - predictions.paddings).sum(1), task.input.tokenizer.sos_id
  losses = rnnt.Loss(predictions.logits, frames, batch.labels[:, :-1], batch.length - 1, blank)
  count = np.dot(batch.length, batch.weight)
  np.testing.assert_allclose(
    metrics['rnnt_loss'], [np.dot(losses, batch.weight) / count, count], 1e-5
  )
  both = 0.75 * metrics['rnnt_loss'][0] + 0.25 * metrics['ctc_loss'][0]
  np.testing.assert_allclose(metrics['loss'], [both, count], 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize('overrides', ['', LSTM])
def test_a_search_scores_its_path_as_training_does_and_goes_on_in_chunks(overrides, in_evaluation):
  task = Task(f'task.search.method : greedy; {overrides}')
  theta, batch, blank = task.theta, Batch(task, 2), task.input.tokenizer.sos_id
  found = task.Transcribe(theta, batch.waveform, batch.samples)
  batch.labels = tf.pad(found.ids, [[0, 0], [0, 1]])
  heard = task.ComputePredictions(theta, batch)
  for i, log_probs in enumerate(tf.nn.log_softmax(heard.logits).numpy()):
    ids, times = (x[i, : found.length[i]].numpy() for x in (found.ids, found.times))
    at = np.int32(np.round(times / task.encoder.frame_seconds))
    blanks = [log_probs[t, sum(at <= t), blank] for t in np.flatnonzero(heard.paddings[i] == 0)]
    assert len(ids) and sum([*log_probs[at, np.arange(len(ids)), ids], *blanks]) == pytest.approx(
      float(found.score[i]), 1e-4
    )
  carried = None
  for t in range(0, heard.encoded.shape[1], 7):
    problem = task.SearchProblem(theta, heard.encoded[:, t : t + 7], heard.paddings[:, t : t + 7])
    so_far, carried = search.Greedy(problem, carried)
  np.testing.assert_array_equal(so_far.ids, found.ids)
  np.testing.assert_allclose(so_far.scores, found.score, 1e-5)


@pytest.mark.parametrize(
  'overrides, field',
  [
    ('task.joint_dim : 0', 'joint_dim'),
    ('task.ctc_weight : 1', 'ctc_weight'),
    ('task.search.method : sample', 'search.method'),
    ('task.search.max_labels_per_frame : 0', 'max_labels_per_frame'),
    ('task.search.method : greedy; task.search.num_hyps_per_beam : 2', 'num_hyps_per_beam'),
    ('task.decoder.cell.forget_gate_bias : 1', 'decoder.context'),
    ('task.decoder.output_dim : 5', 'decoder.output_dim'),
  ],
)
def test_a_wrong_or_unused_setting_is_named(overrides, field):
  with pytest.raises(errors.UserError, match=field):
    Task(overrides)


@pytest.mark.slow
def test_tones_are_learned_and_an_export_hears_them_as_the_decoder_does(cli):
  cli.Train(model=KEY)
  records = runs.Records(cli.logdir / 'decoder_dev', 200)
  assert runs.Scores(cli.logdir / 'decoder_dev')[200]['cer'] < 0.1
  serving.Export(str(cli.logdir), folder := str(cli.folder / 'export'))
  served, rows = serving.Predictor(folder), Task().input.ReadExamples(np.arange(4))
  by_name = {x['name'].encode(): x for x in records}
  for name, waveform, count in zip(rows.name, rows.waveform, rows.samples, strict=True):
    text, score = served.Run(['hypothesis', 'score'], waveform=waveform[None, :count], rate=8000)
    assert text[0].decode() == by_name[name]['hypothesis']
    assert score[0] == pytest.approx(by_name[name]['score'], abs=1e-3)


@pytest.mark.slow
def test_it_trains_and_decodes_under_pjrt_in_bfloat16(cli):
  pytest.importorskip('jax')
  overrides = f'{LSTM}; task.fprop_dtype : bfloat16' + samples.Quick(6, 0.01)
  cli.Train(overrides, '--engine=pjrt', model=KEY)
  scores = [x['score'] for x in runs.Records(cli.logdir / 'decoder_dev', 6)]
  assert len(scores) == 20 and np.isfinite(scores).all() and max(scores) < 0
