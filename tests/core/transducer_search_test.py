import collections
import functools
import itertools

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo.core.decoding import transducer

BLANK, CLASSES, STATES = 1, 3, 7
seeds = st.integers(0, 9999)
batches = st.lists(st.integers(0, 6), min_size=1, max_size=4)


def Model(frames, seed=0, scale=2.0, spare=0):
  """Returns logits [batch, time, states * classes], NaN in the padding, and the frames."""
  shape = len(frames), max(frames) + spare, STATES * CLASSES
  table = np.float32(scale * np.random.RandomState(seed).randn(*shape))
  table[np.arange(shape[1]) >= np.int32(frames)[:, None]] = np.nan
  return table, np.int32(frames)


def Next(state, label):
  return (3 * state + label + 1) % STATES


def Problem(table, frames, max_length, per_frame):
  def Join(state, frame):
    return tf.gather(tf.reshape(frame, [-1, STATES, CLASSES]), state, batch_dims=1)

  start = tf.zeros_like(frames)
  return transducer.Problem(table, frames, start, Next, Join, BLANK, max_length, per_frame)


@functools.cache
def Search(width, max_length=5, per_frame=2, xla=False):
  """Returns a search, which is greedy at the width 0, for any batch and time."""

  def Run(table, frames):
    problem = Problem(table, frames, max_length, per_frame)
    return transducer.BeamSearch(problem, width) if width else transducer.Greedy(problem)[0]

  specs = [tf.TensorSpec([None, None, STATES * CLASSES]), tf.TensorSpec([None], tf.int32)]
  traced = tf.function(Run, None if xla else specs, autograph=False, jit_compile=xla)
  return lambda *model: tf.nest.map_structure(np.array, traced(*model))


def LogProbs(row, t, ids):
  logits = np.float64(row[t]).reshape(STATES, CLASSES)[functools.reduce(Next, ids, 0)]
  return logits - np.logaddexp.reduce(logits)


def Rows(found):
  rows = []
  for ids, frames, length, score, unfinished in zip(*found, strict=True):
    assert not ids[length:].any() and not frames[length:].any()
    rows.append((ids[:length].tolist(), frames[:length].tolist(), score, unfinished))
  return rows


def AssertSame(rows, wanted):
  assert rows == [(*x[:2], pytest.approx(x[2], abs=1e-4, nan_ok=True), x[3]) for x in wanted]


def PlainGreedy(row, time, max_length=5, per_frame=2):
  ids, frames, score, cut = [], [], 0.0, False
  for t in range(time):
    while (best := (log_probs := LogProbs(row, t, ids)).argmax()) != BLANK:
      if len(ids) == max_length or frames.count(t) == per_frame:
        cut = True
        break
      ids, frames, score = [*ids, best], [*frames, t], score + log_probs[best]
    score += log_probs[BLANK]
  return ids, frames, score, cut


def PlainBeam(row, time, width, max_length=5, per_frame=2):
  """Returns the score, ids and frames of the best output of a beam that never stops early."""
  beam, done = [(0.0, [], [], 0)], []
  while beam:
    done += [x for x in beam if x[3] == time]
    by_ids = collections.defaultdict(list)
    for score, ids, frames, t in (x for x in beam if x[3] < time):
      for k, log_prob in enumerate(LogProbs(row, t, ids)):
        if k == BLANK:
          by_ids[tuple(ids)].append((score + log_prob, ids, frames, t + 1))
        elif len(ids) < max_length and frames.count(t) < per_frame:
          by_ids[(*ids, k)].append((score + log_prob, [*ids, k], [*frames, t], t))
    merged = [(np.logaddexp.reduce([x[0] for x in xs]), *max(xs)[1:]) for xs in by_ids.values()]
    beam = sorted(merged, reverse=True)[:width]
  return max(done)[:3]


def TextLogProb(row, time, ids):
  """Sums over all the alignments."""
  scores = []
  for frames in itertools.combinations_with_replacement(range(time), len(ids)):
    labels = [LogProbs(row, t, ids[:u])[ids[u]] for u, t in enumerate(frames)]
    blanks = [LogProbs(row, t, ids[: sum(x <= t for x in frames)])[BLANK] for t in range(time)]
    scores.append(sum(labels + blanks))
  return np.logaddexp.reduce(scores)


@pytest.mark.parametrize('width', [0, 1], ids=['greedy', 'beam_of_one'])
@hypothesis.given(batches, seeds, st.integers(0, 2))
def test_the_likeliest_class_is_taken_in_each_step(width, frames, seed, spare):
  model = Model(frames, seed, spare=spare)
  AssertSame(Rows(Search(width)(*model)), list(map(PlainGreedy, *model)))


@hypothesis.given(batches, seeds)
def test_a_beam_is_that_of_a_plain_search(frames, seed):
  model = Model(frames, seed, scale=1.0)
  for (ids, at, score, _), row, time in zip(Rows(Search(3)(*model)), *model, strict=True):
    assert PlainBeam(row, time, 3) == (pytest.approx(score, abs=1e-4), ids, at)


def test_a_wide_beam_finds_the_most_probable_text_and_its_probability():
  texts = [list(x) for length in range(4) for x in itertools.product([0, 2], repeat=length)]
  model, beaten = Model([1, 2, 3, 4] * 6, scale=1.0), 0
  for (ids, _, score, _), row, time in zip(Rows(Search(32, 3, 3)(*model)), *model, strict=True):
    best = max((TextLogProb(row, time, text), text) for text in texts)
    assert best == (pytest.approx(score, abs=1e-4), ids)
    beaten += ids != PlainGreedy(row, time, 3, 3)[0]
  assert beaten > 5


@hypothesis.settings(max_examples=20)
@hypothesis.given(batches, seeds)
def test_neighbours_and_padding_do_not_change_a_beam(frames, seed):
  table, frames = Model(frames, seed, spare=2)
  alone = [Search(3)(row[None, :t], t[None]) for row, t in zip(table, frames, strict=True)]
  AssertSame(Rows(Search(3)(table, frames)), [Rows(x)[0] for x in alone])


@pytest.mark.slow
@pytest.mark.parametrize('width', [0, 3])
def test_xla_gives_the_same_and_a_nan_spoils_its_own_row_alone(width):
  table, frames = Model([6, 0, 3, 5, 1, 4])
  wanted = Rows(Search(width)(table, frames))
  table[-1, 2], wanted[-1] = np.nan, ([], [], np.nan, False)
  for xla in (False, True):
    AssertSame(Rows(Search(width, xla=xla)(table, frames)), wanted)


def Sure(counts):
  """Returns a model that is sure of `counts[t]` labels 0 at each frame t, up to 5 in all."""
  table, state = np.zeros((len(counts), STATES, CLASSES), np.float32), 0
  table[..., BLANK] = 9
  for u in range(sum(counts)):
    table[np.cumsum(counts) > u, state, 0] = 18
    state = Next(state, 0)
  return table.reshape(1, len(counts), -1), np.int32([len(counts)])


@pytest.mark.parametrize('width', [0, 3])
def test_an_output_is_flagged_only_if_a_limit_has_cut_it(width):
  [(ids, frames, _, unfinished)] = Rows(Search(width)(*Sure([2, 0, 1, 2, 0])))
  assert (ids, frames, unfinished) == ([0] * 5, [0, 0, 2, 3, 3], False)
  assert Search(width)(*Sure([0, 3])).unfinished[0]
  assert Search(width, 3, 3)(*Sure([1, 1, 1, 1])).unfinished[0]


@pytest.mark.parametrize('width', [0, 3])
def test_a_limit_ends_a_model_that_rules_out_the_blank(width):
  table = np.tile(np.float32([0, -np.inf, -np.inf]), (1, 4, STATES))
  [(_, _, score, unfinished)] = Rows(Search(width)(table, np.int32([4])))
  assert unfinished and np.isfinite(score)


@tf.function(autograph=False)
def Chunk(table, frames, carried):
  return transducer.Greedy(Problem(table, frames, 5, 2), carried)


@hypothesis.given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1), seeds)
def test_greedy_decoding_goes_on_chunk_by_chunk(sizes, seed):
  table, frames = Model(np.sum(sizes, 0), seed, spare=3)
  carried, starts = None, np.zeros(2, np.int32)
  for size in np.int32(sizes):
    chunk = np.stack([row[t : t + 3] for row, t in zip(table, starts, strict=True)])
    (found, carried), starts = Chunk(chunk, size, carried), starts + size
  AssertSame(Rows(list(map(np.array, found))), Rows(Search(0)(table, frames)))
