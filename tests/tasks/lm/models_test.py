"""What a position may see, in each kind of language model."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core.nested_map import NestedMap
from tests.support import texts

RNG = np.random.RandomState(0)
IDS = RNG.randint(3, 20, [2, 12], np.int32)
STARTS = np.zeros([2, 12], np.float32)
STARTS[:, 0] = STARTS[0, 5] = STARTS[1, 8] = 1
KEYS = ['shakespeare.Transformer', 'shakespeare.TransformerXL', 'ptb.Lstm']


@pytest.fixture(autouse=True)
def _evaluating():
  with cluster_factory.SetEval(True):
    yield


def Task(key, length, overrides=''):
  sizes = f'input.batch_size : 2; input.sequence_length : {length}; input.tokenizer.vocab_size : 20'
  experiment = model_registry.GetExperiment(f'lm.{key}', texts.TINY_LM)
  experiment.Override(
    f'{sizes}; task.body.num_layers : 2; task.params_init.scale : 0.3; {overrides}'
  )
  return experiment.Task('Dev').Instantiate()


def Logits(task, ids, starts):
  """Scores segment by segment."""
  length = task.params.input.sequence_length
  batches = [
    NestedMap(ids=ids[:, t : t + length], starts=tf.constant(starts[:, t : t + length]))
    for t in range(0, ids.shape[1], length)
  ]
  return np.concatenate([task.ComputePredictions(task.theta, x).logits for x in batches], 1)


def Close(a, b):
  np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize('key', KEYS[1:])
def test_segments_with_enough_memory_equal_the_whole_text(key):
  Close(Logits(Task(key, 4), IDS, STARTS), Logits(Task(key, 12), IDS, STARTS))


def test_a_short_memory_reaches_back_no_further_than_its_length():
  task = Task(KEYS[1], 4, 'task.body.memory_length : 2').params.Copy()
  task.body.num_layers, starts, changed = 1, STARTS * (np.arange(12) == 0), IDS.copy()
  changed[0, 1] = changed[1, 2] = 0
  moved = Logits(task.Instantiate(), IDS, starts) != Logits(task.Instantiate(), changed, starts)
  assert not moved[0, 4:].any() and moved[1, 4:8].any(-1).all() and not moved[1, 8:].any()


@pytest.mark.parametrize('key, length', [(KEYS[0], 12), (KEYS[1], 4), (KEYS[2], 4)])
def test_a_document_scores_the_same_whatever_came_before(key, length):
  task = Task(key, length)
  together = Logits(task, IDS, STARTS)
  for row, start in enumerate([5, 8]):
    alone = Logits(task, np.roll(IDS, -start, 1), STARTS * (np.arange(12) == 0))
    Close(together[row, start:], alone[row, : 12 - start])


@pytest.mark.parametrize('key, cached', [*((key, 12) for key in KEYS), (KEYS[0], 13)])
def test_decoding_step_by_step_equals_the_full_pass(key, cached):
  task = Task(key, 12)
  theta, expected = task.theta, Logits(task, IDS, STARTS * (np.arange(12) == 0))
  state = task.body.InitStates(theta.body, 2, cached)
  for t in range(12):
    x = task.softmax.EmbLookup(theta.softmax, IDS[:, t])
    x, state = task.body.ExtendStep(theta.body, x, state, tf.constant(t))
    Close(task.softmax.Logits(theta.softmax, x), expected[:, t])


@pytest.mark.parametrize('key', KEYS[1:])
def test_the_memory_takes_no_gradient(key):
  task = Task(key, 4)
  theta = task.theta.Transform(tf.convert_to_tensor)
  kept = [x for path, x in theta.FlattenItems() if path.endswith('.memory')]
  with tf.GradientTape() as tape:
    tape.watch(kept)
    batch = NestedMap(ids=IDS[:, :4], starts=tf.zeros([2, 4]))
    logits = task.ComputePredictions(theta, batch).logits
  assert kept and all(x is None for x in tape.gradient(logits, kept))


def test_in_xlnet_a_target_sees_all_that_is_earlier_in_the_order_and_never_itself():
  task = Task('shakespeare.XLNet', 12)
  # Row 1 has a document of nothing but targets.
  ranks = np.array([[0, 3, 0, 1, 0, 0, 4, 0, 2, 0, 5, 0], [0, 0, 5, 0, 0, 0, 0, 0, 3, 1, 4, 2]])
  documents = STARTS.cumsum(1)

  def Predict(labels):
    batch = NestedMap(labels=labels, starts=tf.constant(STARTS), weights=tf.ones([2, 12]))
    return task.PredictInOrder(task.theta, batch, tf.constant(ranks))

  first = Predict(IDS)
  assert (first.weights.numpy() == (ranks > 0) & ~((documents == 2) & (ranks == 1))).all()
  for place in range(12):
    moved = (Predict(np.where(np.arange(12) == place, 0, IDS)).logits != first.logits).numpy()
    later = (ranks > ranks[:, place, None]) & (documents == documents[:, place, None])
    assert (moved.any(-1) == later).all(), place


@pytest.mark.parametrize('key', [*KEYS, 'shakespeare.XLNet'])
def test_bfloat16_stays_near_float32(key):
  batch = NestedMap(ids=IDS, labels=IDS[::-1], starts=STARTS, weights=np.ones_like(STARTS))
  batch = batch.Transform(tf.constant)
  half, full = (
    Task(key, 12, f'task.random_seed : 1; task.fprop_dtype : {x}') for x in ('bfloat16', None)
  )
  losses = [float(task.FProp(task.theta, batch)[0]['loss'][0]) for task in (half, full)]
  assert losses[0] != losses[1] and losses[0] == pytest.approx(losses[1], 0.03)
  if key in KEYS:
    batch.prompt_length, half.search.params.max_length = tf.constant([2, 3]), 13
    assert half.Decode(batch).ids.shape == [2, 14]
