"""Fine-tuning a tiny model on conversations and on preferences."""

import math
import shutil

import numpy as np
import pytest
import scipy.special
import tensorflow as tf

from ciklo import predictor
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core.layers import adapters
from ciklo.executors import driver
from tests.support import chats
from tests.support import llamas
from tests.support import runs

QUICK = 'train.learning_rate : 0.01; train.lr_schedule.warmup_steps : 1; input.batch_size : 4'


def Batch(task, count):
  batch = task.input.ReadExamples(np.arange(count))
  return batch.Filter(lambda x: x.dtype != object).Transform(tf.constant)


def LogProbs(task, theta, rows):
  """Returns each row's sum over the tokens that count."""
  x = task.body.FProp(theta.body, task.softmax.EmbLookup(theta.softmax, rows.ids), rows.starts)
  log_probs = scipy.special.log_softmax(task.softmax.Logits(theta.softmax, x), -1)
  own = np.take_along_axis(log_probs, rows.labels.numpy()[..., None], -1)[..., 0]
  return (own * rows.weights.numpy()).sum(1)


def test_packed_conversations_have_the_loss_of_each_alone(tmp_path):
  chats.WriteSplits(tmp_path, count=6)
  totals = []
  for packed in (True, False):
    own = f'input.sequence_length : 64; input.packed : {packed}'
    task = llamas.Loaded(llamas.Experiment('Chat', tmp_path, own, 'mistral'), 'Train')
    rows = task.input.NumExamples()
    mean, weight = task.FProp(task.theta, Batch(task, rows))[0]['loss']
    totals.append((rows, float(mean), float(weight)))
  assert totals[0][0] < totals[1][0] == 6
  assert totals[0][1:] == pytest.approx(totals[1][1:], rel=1e-5)


def test_the_preference_loss_is_that_of_the_equation(tmp_path):
  chats.WriteSplits(tmp_path, chats.Preferences)
  with cluster_factory.SetEval(True):
    task = llamas.Loaded(llamas.Experiment('Dpo', tmp_path, 'task.beta : 0.3'))
    batch, rng = Batch(task, 3), np.random.RandomState(0)

    def Gap():
      return LogProbs(task, task.theta, batch.chosen) - LogProbs(task, task.theta, batch.rejected)

    before = Gap()
    assert float(task.FProp(task.theta, batch)[0]['loss'][0]) == pytest.approx(math.log(2))
    for one in adapters.Of(task):
      one.b.assign(0.1 * rng.randn(*one.b.shape))
    margins = 0.3 * (Gap() - before)
    # A row of zeros, as fills the last batch of an evaluation, does not count.
    found = task.FProp(task.theta, batch.Transform(lambda x: tf.concat([x, 0 * x[:1]], 0)))[0]
  assert np.abs(margins).min() > 1e-3 and float(found['loss'][1]) == 3
  assert float(found['loss'][0]) == pytest.approx(np.log1p(np.exp(-margins)).mean(), abs=1e-4)
  assert float(found['preference_accuracy'][0]) == pytest.approx((margins > 0).mean())


@pytest.mark.parametrize('overrides', ['train.lora.rank : 0', "train.lora.also_train : 'scale'"])
def test_preferences_need_a_reference_that_stays(tmp_path, overrides):
  with pytest.raises(errors.UserError, match='reference'):
    llamas.Experiment('Dpo', tmp_path, overrides).Task('Dev').Instantiate()


def test_training_on_preferences_starts_at_chance_and_learns_them(tmp_path):
  chats.WriteSplits(tmp_path, chats.Preferences)
  with driver.Driver(llamas.Experiment('Dpo', tmp_path, QUICK)) as running:
    assert running.Train(1)['loss'] == pytest.approx(math.log(2), abs=1e-5)
    running.Train(20)
    scores = running.Evaluate('Dev')
  assert scores['preference_accuracy'] == 1 and scores['loss'] < 0.3


def test_adapters_learn_to_answer_and_the_export_says_what_the_decoder_does(cli):
  chats.WriteSplits(cli.folder, count=200)
  own = f'{llamas.Write(cli.folder)}; {QUICK}; train.max_steps : 300'
  flags = f'--data_dir={cli.folder}', '--job=trainer,decoder_once_dev'
  cli.Train(f'{own}; train.lr_schedule.total_steps : 300', *flags, model='lm.llama.ChatLora')
  assert runs.Scores(cli.logdir / 'decoder_dev')[300]['rouge_l'] == 100
  records = runs.Records(cli.logdir / 'decoder_dev', 300)
  assert all([x['text']] == x['references'] and x['finish_reason'] == 'end' for x in records)
  shutil.rmtree(cli.folder / 'model')
  cli.Tool('export', f'--logdir={cli.logdir}', f'--out={cli.folder}/export')
  found = predictor.Predictor(f'{cli.folder}/export').Run(
    ['text', 'finish_reason'], prompt=[x['prompt'] for x in records]
  )
  assert [x.decode() for x in found[0]] == [x['text'] for x in records]
  assert set(found[1]) == {b'end'}


def test_an_evaluation_that_leaves_out_padding_gives_the_loss_of_whole_rows(tmp_path):
  chats.WriteSplits(tmp_path)
  experiment = llamas.Experiment('Chat', tmp_path, 'input.batch_size : 3', 'mistral')
  with cluster_factory.SetEval(True):
    task = llamas.Loaded(experiment)
    whole = float(task.FProp(task.theta, Batch(task, 8))[0]['loss'][0])
  with driver.Driver(experiment) as running:
    assert running.Evaluate('Dev')['loss'] == pytest.approx(whole, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize('engine', ['session', 'pjrt'])
def test_a_moved_run_on_a_mixture_resumes_bit_for_bit_without_its_model(cli, engine):
  chats.WriteSplits(cli.folder)
  own = f'{llamas.Write(cli.folder)}; {QUICK}; train.lora.dropout_prob : 0.1; '
  own += "datasets['Train'].mixture : {'train.jsonl': 3, 'test.jsonl': 1}; train.max_steps : "

  def Train(steps, name):
    flags = f'--data_dir={cli.folder}', f'--engine={engine}'
    cli.Train(f'{own}{steps}', *flags, model='lm.llama.ChatLora', logdir=cli.folder / name)
    return cli.folder / name

  whole = runs.Checkpoint(Train(9, 'whole'))
  Train(4, 'first').rename(cli.folder / 'moved')
  shutil.rmtree(cli.folder / 'model')
  runs.AssertIdentical(runs.Checkpoint(Train(9, 'moved')), whole)
  assert all('_lora/' in name for name in whole if name.startswith('lm/'))
