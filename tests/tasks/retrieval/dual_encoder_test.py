import json
import re

import numpy as np
import pytest
from scipy import special
import tensorflow as tf

from benchmarks import baselines
from ciklo import model_registry
from ciklo import predictor
from ciklo.core import base_model_params
from ciklo.core import errors
from ciklo.core import experiment as experiment_lib
from ciklo.core import layers
from ciklo.core import optimizer
from ciklo.core.nested_map import NestedMap
from ciklo.executors import driver
from ciklo.params import recipes
from ciklo.tasks.image import convnet
from ciklo.tasks.image import inputs
from ciklo.tasks.retrieval import contrastive
from ciklo.tasks.retrieval import dual_encoder
from tests.support import runs
from tests.support import texts

MODEL = 'retrieval.text.DualEncoder'
APART = (
  'task.share_encoder : False; task.joint_embedding_dim : 6; task.learnable_temperature : True'
)
# With 8 rows in a step, the last has one real row, and three of four replicas have none.
DEV = [*texts.Pairs(14, 1), texts.Pairs(14, 1)[9], ('red cat', 'Hund'), ('big dog', 'Hund')]


@pytest.fixture
def data(tmp_path):
  train = texts.Pairs(300)
  train[5], train[6] = train[0], (train[1][0], 'Hund')  # Duplicates, on other replicas.
  for split, pairs in {'train': train, 'dev': DEV, 'test': texts.Pairs(5, 2)}.items():
    texts.WriteParallel(tmp_path, split, pairs)
  return tmp_path


def Experiment(data, overrides=''):
  overrides = f'{texts.TINY_DUAL}; {overrides}'
  return model_registry.GetExperiment(MODEL, overrides, data_dir=str(data))


def test_the_loss_is_a_softmax_over_the_partner_and_the_true_negatives(data):
  weights = "task.loss_weights : {('src', 'tgt'): 0.75, ('tgt', 'src'): 2}"
  overrides = f'{weights}; task.margin : 0.2; task.initial_temperature : 0.3; {APART}'
  task, rng = Experiment(data, overrides).Task('Dev').Instantiate(), np.random.RandomState(0)
  ids = np.int32([[0, 1, 0, 2, 3, 4, 5], [0, 1, 2, 1, 3, 4, 5]])
  weight = np.float32([1, 1, 2, 1, 0, 1, 1])
  vectors = rng.randn(2, 7, 3) + 2 * rng.randn(7, 3)
  vectors = np.float32(vectors / np.linalg.norm(vectors, axis=2, keepdims=True))
  batch, predictions = NestedMap(weight=weight), NestedMap()
  for name, own, x in zip(['src', 'tgt'], ids, vectors, strict=True):
    batch[name] = NestedMap(labels=own[:, None], paddings=np.zeros([7, 1], np.float32))
    predictions[name] = NestedMap(encodings=x)
  negative = (weight > 0) & (ids[:, :, None] != ids[:, None]).all(0)
  wanted = {'negatives': negative.sum(1), 'temperature': np.full(7, 0.3)}
  cosines = vectors[0] @ vectors[1].T
  for name, c in {'src_to_tgt': cosines, 'tgt_to_src': cosines.T}.items():
    rows = [np.append(c[i, i] - 0.2, c[i, negative[i]]) / 0.3 for i in range(7)]
    wanted[f'loss_{name}'] = np.array([-special.log_softmax(x)[0] for x in rows])
    wanted[f'in_batch_recall_{name}'] = [c[i, i] > c[i, negative[i]].max() for i in range(7)]
  wanted['loss'] = 0.75 * wanted['loss_src_to_tgt'] + 2 * wanted['loss_tgt_to_src']
  found, _ = task.ComputeLoss(task.theta, predictions, batch)
  assert {k: (float(x), float(w)) for k, (x, w) in found.items()} == {
    k: (pytest.approx(np.average(x, weights=weight), 1e-5), 7) for k, x in wanted.items()
  }


def test_keys_tell_rows_apart_by_any_bit_and_by_order():
  grid = np.stack(np.meshgrid(*[np.arange(-8, 8)] * 3), -1).reshape(-1, 3)
  for rows in (np.int32(grid), np.float32(grid / 4), np.int64(grid) << 40, np.uint8(grid + 8)):
    keys = contrastive.Keys([np.concatenate([rows, rows])]).numpy().reshape(2, -1)
    assert (keys[0] == keys[1]).all() and len(set(keys[0])) == len(rows)


def Follow(data, replicas, engine='session'):
  """Returns what two steps on 8 pairs do to the weights, and then the scores."""
  plain = (
    f'input.batch_size : {8 // replicas}; input.shuffle : False; task.encoder.dropout_prob : 0'
  )
  experiment = Experiment(data, f'{APART}; {plain}; task.encoder.num_layers : 0')
  experiment.task.train.Set(optimizer=optimizer.SGD.Params(), clip_gradient_norm_to_value=0.0)
  with driver.Driver(experiment, engine=engine, num_replicas=replicas) as running:
    before, found, after = running.Values(), running.Train(2), running.Values()
    found |= {k: after[k] - x for k, x in before.items() if k.endswith('/var')}
    assert all(np.abs(found[k]).max() > 1e-4 for k in found if re.search('tokens|temper', k))
    return found, running.Evaluate('Dev'), running.Decode('Dev')


@pytest.mark.parametrize('engine', runs.Slow(['session', 'pjrt'], ['session']))
def test_replicas_equal_one_large_batch(data, engine):
  wanted, found = Follow(data, 1), Follow(data, 4, engine)
  assert 6 < wanted[0]['negatives'] < 7 and wanted[1]['negatives'] < 7 * 16 / 17
  for ours, theirs in zip(found, wanted, strict=True):
    runs.AssertClose(theirs, ours, 2e-5)


@pytest.mark.slow
@pytest.mark.parametrize('engine', ['session', 'pjrt'])
def test_a_run_resumes_bit_for_bit(data, engine):
  experiment = Experiment(data, 'task.learnable_temperature : True; task.encoder.num_layers : 0')
  with driver.Driver(experiment, engine=engine, num_replicas=2) as running:
    running.Train(3)
    running.Save(str(data / 'saved'))
    running.Train(4)
    wanted = running.Values()
  with driver.Driver(experiment, engine=engine, num_replicas=2) as running:
    running.Restore(str(data / 'saved'))
    running.Train(4)
    runs.AssertIdentical(running.Values(), wanted)


def test_accumulating_says_that_it_is_another_loss(data, caplog):
  p = Experiment(data).Task('Train')
  p.Instantiate()
  assert 'negatives' not in caplog.text
  p.train.optimizer = optimizer.Accumulator.Params()
  p.Instantiate()
  assert 'accumulating gradients adds no negatives' in caplog.text


@pytest.mark.parametrize(
  ('overrides', 'message'),
  [
    ('input.packed_input : True', 'set input.packed_input : False'),
    ('input.batch_size : 1', 'one pair has no negatives'),
    ("task.loss_weights : {('src', 'src'): 1}", "like {('src', 'tgt'): 0.5"),
    ("task.loss_weights : {('src', 'tgt'): 0}", 'some weight above 0'),
    ('task.initial_temperature : 0', 'initial_temperature is 0.0'),
    ('task.encoder.vocab_size : 7', 'encoder.vocab_size is 7'),
    ("task.encoder_configs['tgt'].output_dim : 5", "['tgt'].output_dim is 5"),
    ("task.encoder_configs['tgt'].input_features : 'de'", "input_features is 'de'; it has to be"),
    ("task.encoder_configs['tgt'].id_feature : 'key'", "names 'key', but a batch has"),
    ("task.encoder_configs['tgt'].id_feature : 'tgt.text'", 'holds strings'),
    ("task.encoder_configs['tgt'].encoder_scope : 'x'", 'does not implement'),
  ],
)
def test_a_mistake_is_named(data, overrides, message):
  experiment = Experiment(data, f'task.encoder.num_layers : 0; {overrides}')
  with pytest.raises(errors.UserError, match=re.escape(message)):
    with driver.Driver(experiment) as running:
      running.Train(1)


@pytest.mark.slow
def test_pairs_are_learned_and_each_tower_is_served_as_it_was_scored(cli, data):
  dev = [*DEV, ('blue dog', 'blau ' * 20)]
  texts.WriteParallel(data, 'dev', dev)
  overrides = f'{texts.TINY_DUAL}; {APART}; task.encoder.num_layers : 0; input.batch_size : 16; '
  overrides += 'input.source_max_length : 30; '
  overrides += "task.loss_weights : {('src', 'tgt'): 1, ('tgt', 'src'): 1}; task.num_neighbours : 2"
  overrides += '; train.max_steps : 300; train.lr_schedule.total_steps : 300'
  cli.Train(overrides, f'--data_dir={data}', model=MODEL)
  scores = runs.Scores(cli.logdir / 'decoder_dev')[300]
  assert scores['recall_at_1'] > 0.6 and scores['total_samples'] == len(dev)

  lines, both = [list(dict.fromkeys(x)) for x in zip(*dev, strict=True)], str(data / 'both')
  predictor.Export(str(cli.logdir), both)
  sources = predictor.Predictor(both, 'src').Predict({'text': lines[0]})['embedding']
  assert (predictor.Predictor(both).Predict({'text': lines[0]})['embedding'] == sources).all()
  cli.Tool('export', f'--logdir={cli.logdir}', '--out=tgt', '--subgraph=tgt')
  names = [name for name, _ in tf.train.list_variables(f'{data}/tgt/variables/variables')]
  assert names and all(name.startswith('retrieval/tgt_') for name in names)
  (data / 'lines.txt').write_text('\n'.join(lines[1]) + '\n')
  cli.Tool('predict', 'tgt', 'lines.txt', '--out=out.jsonl')
  answers = list(map(json.loads, (data / 'out.jsonl').read_text().splitlines()))
  targets = np.array([x['embedding'] for x in answers])
  np.testing.assert_allclose(np.linalg.norm([*sources, *targets], axis=1), 1, 1e-5)

  records, cosines = runs.Records(cli.logdir / 'decoder_dev', 300), sources @ targets.T
  assert [x['text'] for x in records] == lines[0] + lines[1]
  assert [x.get('notices') for x in records if 'notices' in x] == [answers[-1]['notices']]
  assert records[-1]['line'] == len(dev) and records[-1]['notices'] == {'cut': True}
  for record, row in zip(records, [*cosines, *cosines.T], strict=True):
    assert [x['score'] for x in record['nearest']] == pytest.approx(-np.sort(-row)[:2], abs=1e-3)
  first = [x['nearest'][0]['right'] for x in records if x['tower'] == 'src']
  assert scores['recall_at_1_src_to_tgt'] == pytest.approx(np.mean(first), 1e-5)
  output = cli.Tool('export', f'--logdir={cli.logdir}', '--out=de', '--subgraph=de', status=2)
  runs.AssertOneMessage(output, "no subgraph 'de'", 'src, tgt')


@model_registry.RegisterSingleTaskModel
class Digits(base_model_params.SingleTaskModelParams):
  def Train(self):
    return inputs.DigitsInput.Params().Set(batch_size=32)

  def Test(self):
    return self.Train().Set(split='test')

  def Task(self):
    image, label = dual_encoder.EncoderConfig(), dual_encoder.EncoderConfig()
    image.encoder = convnet.ConvNet.Params().Set(image_shape=(8, 8, 1), channels=[4, 8])
    label.encoder = layers.SimpleEmbeddingLayer.Params().Set(vocab_size=10, embedding_dim=16)
    p = dual_encoder.DualEncoder.Params().Set(name='digits', joint_embedding_dim=16)
    p.encoder_configs = {
      'image': image.Set(input_features='image'),
      'label': label.Set(input_features='label', id_feature='label', output_dim=16),
    }
    return recipes.CosineAdam(p, 1e-2, 200)


@pytest.mark.slow
def test_images_find_their_labels_of_which_each_is_one_candidate(tmp_path):
  experiment, records = experiment_lib.Experiment('test.Digits', Digits()), []
  with driver.Driver(experiment) as running:
    running.Train(200)
    scores = running.Decode('Test', records.append)
    running.Save(str(tmp_path / 'train'))
  assert scores['recall_at_1_image_to_label'] > 0.9 and scores['recall_at_10_image_to_label'] == 1
  assert sorted(x['id'] for x in records if x['tower'] == 'label') == list(range(10))
  rows = experiment.Input('Test').Instantiate().ReadExamples(np.arange(360))
  predictor.Export(str(tmp_path), str(tmp_path / 'export'), model='test.Digits')
  images, labels = (
    predictor.Predictor(str(tmp_path / 'export'), name).Predict({name: x})['embedding']
    for name, x in {'image': rows.image, 'label': range(10)}.items()
  )
  right = np.mean((images @ labels.T).argmax(1) == rows.label)
  assert right == pytest.approx(scores['recall_at_1_image_to_label'])


def test_the_baselines_learn_from_the_pairing(data):
  words = ['red', 'blue', 'cat', 'dog', 'big']
  texts.WriteParallel(data, 'train', texts.Pairs(300))
  texts.WriteParallel(data, 'test', [(word, texts.WORDS[word]) for word in words])
  spelling, *latent = baselines._Lexical(MODEL, 'test', str(data)).splitlines()
  assert "'recall_at_1': 1.0" not in spelling and all("'recall_at_1': 1.0" in x for x in latent), (
    latent
  )
