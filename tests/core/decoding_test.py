"""The searches, on a decoder whose logits are a table over all prefixes."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.core.decoding import search

CLASSES, LENGTH, EOS, BATCH = 3, 4, 2, 6
# By example and by the code of the ids so far, the start included.
TABLE = tf.nn.log_softmax(1.5 * np.random.RandomState(0).randn(BATCH, 4**5, CLASSES)).numpy()


def Step(ids, time, state):
  code = state['code'] * 4 + ids + 1
  logits = tf.gather_nd(TABLE.astype(np.float32), tf.stack([state['example'], code], 1))
  return logits, {**state, 'code': code}


def Run(examples=range(BATCH), step=Step, prompts=None, eos=EOS, jit=False, count=1, **fields):
  layer = search.Search.Params().Set(name='search', **{'max_length': LENGTH, **fields})
  layer = layer.Set(random_seed=1).Instantiate()
  examples = tf.constant(list(examples))
  state = {'example': examples, 'code': 0 * examples}

  def Search():
    given = None if prompts is None else tf.constant(prompts)
    return layer(step, state, 0 * examples, eos, given, count)

  found = tf.function(Search, jit_compile=jit, autograph=False)()
  return [
    [(tuple(ids[:length]), score) for ids, length, score in zip(*example, strict=True)]
    for example in zip(*(x.numpy().tolist() for x in found), strict=True)
  ]


def NextLogProbs(example, prefix):
  code = 1
  for i in prefix:
    code = code * 4 + i + 1
  return TABLE[example, code]


def LogProb(example, ids):
  return sum(NextLogProbs(example, ids[:t])[i] for t, i in enumerate(ids))


@pytest.mark.parametrize('alpha, jit', [(0.0, False), (1.0, False), (3.0, True)])
def test_a_wide_beam_equals_exhaustive_search(alpha, jit):
  everything = [(*x, EOS) for n in range(LENGTH) for x in itertools.product([0, 1], repeat=n)]
  wide = {'num_hyps_per_beam': 15, 'length_normalization': alpha}
  ranked = Run(count=15, jit=jit, **wide)
  assert [best for [(best, _)] in Run(**wide)] == [found[0][0] for found in ranked]
  for example, found in enumerate(ranked):
    scores = {x: LogProb(example, x) / ((5 + len(x)) / 6) ** alpha for x in everything}
    assert [ids for ids, _ in found] == sorted(scores, key=scores.get, reverse=True)
    np.testing.assert_allclose([score for _, score in found], sorted(scores.values())[::-1], 1e-5)


def test_a_narrow_beam_does_not_depend_on_the_rest_of_the_batch():
  together = Run(num_hyps_per_beam=2)
  for i in (0, 3):
    assert dict(Run([i], num_hyps_per_beam=2)[0]) == pytest.approx(dict(together[i]))


@pytest.mark.parametrize('method', ['beam', 'greedy', 'sample'])
def test_the_loop_ends_once_all_have_ended(method):
  steps = tf.Variable(0)

  def EndsAtTheThird(ids, time, state):
    with tf.control_dependencies([steps.assign_add(1)]):
      return tf.zeros_like(ids, tf.float32)[:, None] + tf.where(
        time < 2, [0.0, 0, -99], [0, 0, 99]
      ), state

  found = Run(step=EndsAtTheThird, method=method, max_length=50)
  assert steps.numpy() == 3 and all(len(ids) == 3 for hyps in found for ids, _ in hyps)


def test_greedy_takes_the_likeliest_id_at_each_step():
  for example, [(ids, score)] in enumerate(Run(method='greedy')):
    assert ids == tuple(NextLogProbs(example, ids[:t]).argmax() for t in range(len(ids)))
    assert EOS not in ids[:-1] and (ids[-1] == EOS or len(ids) == LENGTH)
    assert score == pytest.approx(LogProb(example, ids), 1e-5)


def test_hypotheses_that_never_end_are_still_returned():
  for example, found in enumerate(Run(eos=-1, num_hyps_per_beam=27, length_normalization=0)):
    everything = itertools.product(range(CLASSES), repeat=LENGTH)
    assert found[0][0] == max(everything, key=lambda ids, i=example: LogProb(i, ids))


@pytest.mark.parametrize('method', ['beam', 'greedy', 'sample'])
def test_outputs_start_with_their_prompts(method):
  found = Run(range(3), prompts=[[1, 1], [0, -1], [1, 0]], method=method)
  for hyps, prompt in zip(found, [(1, 1), (0,), (1, 0)], strict=True):
    assert all(ids[: len(prompt)] == prompt for ids, _ in hyps)


@pytest.mark.parametrize(
  'fields, weights',
  [
    ({}, [1, 4, 2, 3]),
    ({'temperature': 0.5}, [1, 16, 4, 9]),
    ({'top_k': 3}, [0, 4, 2, 3]),
    ({'top_p': 0.6}, [0, 4, 0, 3]),
    ({'top_k': 2, 'top_p': 0.5}, [0, 1, 0, 0]),
  ],
)
def test_samples_follow_the_narrowed_distribution_at_each_step_anew(fields, weights):
  def Fixed(ids, time, state):
    return tf.math.log(tf.tile([[0.1, 0.4, 0.2, 0.3]], [ids.shape[0], 1])), state

  found = Run([0] * 5000, Fixed, eos=-1, method='sample', max_length=2, **fields)
  counts, expected = np.zeros([4, 4]), np.outer(weights, weights) / sum(weights) ** 2
  for [(ids, _)] in found:
    counts[ids] += 1
  np.testing.assert_allclose(counts / 5000, expected, atol=0.02)
  assert not counts[expected == 0].any()


def test_a_field_of_another_method_is_refused():
  with pytest.raises(errors.UserError, match="top_k is 5; it has to be 0 unless the method is 's"):
    Run(top_k=5)
