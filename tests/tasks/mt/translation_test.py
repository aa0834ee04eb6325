import numpy as np
import pytest
import sacrebleu
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core.nested_map import NestedMap
from tests.support import runs
from tests.support import texts

MODEL = 'mt.text.Transformer'


@pytest.fixture
def data(tmp_path):
  for seed, (split, count) in enumerate({'train': 500, 'dev': 21, 'test': 5}.items()):
    texts.WriteParallel(tmp_path, split, texts.Pairs(count, seed))
  return tmp_path


def test_500_pairs_are_learned_and_scored_by_a_decoder_that_starts_first(cli, data):
  overrides = f'{texts.TINY_MT}; train.max_steps : 400; train.learning_rate : 0.01'
  overrides += '; train.lr_schedule.warmup_steps : 20; train.lr_schedule.total_steps : 400'
  flags = overrides, f'--data_dir={data}'
  decoder = cli.Start(*flags, '--job=decoder_test', model=MODEL)
  decoder.Until(cli.logdir / 'vocab/settings.json')
  assert 'is padding' in cli.Train(*flags, model=MODEL)
  decoder.Wait()
  scores, records = (
    runs.Scores(cli.logdir / 'decoder_dev')[400],
    runs.Records(cli.logdir / 'decoder_dev', 400),
  )
  assert [(x['source'], x['reference']) for x in records] == texts.Pairs(21, 1)
  found, references = [x['hypothesis'] for x in records], [[x['reference'] for x in records]]
  assert scores['bleu'] == pytest.approx(sacrebleu.corpus_bleu(found, references).score, 1e-5)
  assert scores['chrf'] == pytest.approx(sacrebleu.corpus_chrf(found, references).score, 1e-5)
  assert scores['bleu'] > 80 and runs.Scores(cli.logdir / 'decoder_test')[400]['chrf'] > 80
  assert list(cli.logdir.glob('decoder_dev/figures/attention*.png'))


def test_uneven_files_end_the_trainer_with_one_message(cli, data):
  (data / 'dev.tgt').write_text('rot\n')
  output = cli.Train(texts.TINY_MT, f'--data_dir={data}', model=MODEL, status=2)
  runs.AssertOneMessage(output, 'dev.src has 21 lines', 'dev.tgt has 1')


def test_packing_changes_neither_the_loss_nor_its_gradient(data):
  experiment = model_registry.GetExperiment(MODEL, texts.TINY_MT, data_dir=str(data))
  task, results = experiment.Task('Dev').Instantiate(), []
  for packed in (True, False):
    source = experiment.Input('Dev').Set(packed_input=packed).Instantiate()
    rows = source.ReadExamples(np.arange(source.NumExamples()))
    batch = NestedMap(rows.Transform(tf.constant), weight=tf.ones(source.NumExamples()))
    with cluster_factory.SetEval(True), tf.GradientTape() as tape:
      loss, tokens = task.FProp(task.theta, batch)[0]['loss']
    results.append([loss, tokens, *tape.gradient(loss, task.vars.Flatten())])
    assert (source.NumExamples() < 21) == packed
  for a, b in zip(*results, strict=True):
    np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)
