import hypothesis
from hypothesis import strategies as st
import numpy as np
import tensorflow as tf

from ciklo.core import py_utils
from ciklo.executors.export import transcripts
from ciklo.tasks.asr import pieces

RATE, LIMIT, TIME = 200, 400, 1700
CUTTER = pieces.Cutter(LIMIT, RATE)


def WantedEnds(row):
  """Tries each 200 ms, in steps of 10 ms, in the last quarter."""
  ends, levels = [0], np.floor(np.abs(row) * 32768)
  while len(row) - ends[-1] > LIMIT:
    firsts = range(ends[-1] + LIMIT - 40, ends[-1] + LIMIT * 3 // 4 - 1, -2)
    ends.append(min(firsts, key=lambda x: levels[x : x + 40].sum()) + 20)
  return [*ends[1:], len(row)]


def Echo(waveform, samples):
  """Hears each sample as an id."""
  ids = tf.cast(tf.round(waveform * 32768), tf.int32)
  return py_utils.NestedMap(
    ids=ids,
    length=samples,
    score=tf.reduce_sum(waveform, 1) + 0 / tf.cast(samples, tf.float32),  # NaN without samples.
    times=0 * waveform + tf.range(tf.shape(ids)[1], dtype=tf.float32) / RATE,
    unfinished=tf.equal(samples, 0),
  )


def InPieces(waveform, samples, most=None):
  out = CUTTER.Transcribe(Echo, waveform, samples, most)
  return dict(out)


_ANY = [tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)]
COMPILED = tf.function(InPieces, jit_compile=True, autograph=False)
EXPORTED = tf.function(InPieces, _ANY, autograph=False)


@hypothesis.settings(max_examples=15)
@hypothesis.given(st.lists(st.integers(0, TIME), min_size=2, max_size=2), st.integers(0, 99))
@hypothesis.example([LIMIT, LIMIT + 1], 1)
@hypothesis.example([0, TIME], 0)
def test_whole_recordings_and_windows_are_cut_alike_and_lose_no_sample(samples, seed):
  rng = np.random.default_rng(seed)
  # Stretches of silence make ties. What lies past the samples is not to be heard.
  ids = rng.integers(-9, 9, [2, TIME]) * np.repeat(rng.integers(3, size=[2, TIME // 50]), 50, 1)
  waveform, samples = np.float32(ids / 32768), np.int32(samples)
  rows = [x[:n] for x, n in zip(waveform, samples, strict=True)]
  wanted = list(map(WantedEnds, rows))
  for found in (COMPILED(waveform, samples), EXPORTED(waveform, samples, 99)):
    out = py_utils.NestedMap(found).Transform(np.asarray)
    assert not out.unfinished.any() and out.end.tolist() == samples.tolist()
    for i, row in enumerate(rows):
      assert sorted(set(np.cumsum(out.length[i]))) == wanted[i]
      counts = np.arange(LIMIT) < out.length[i][:, None]
      assert out.ids[i][counts].tolist() == ids[i, : len(row)].tolist()
      np.testing.assert_allclose(out.times[i][counts] * RATE, np.arange(len(row)), atol=1e-3)
      np.testing.assert_allclose(out.score[i], row.sum(), atol=1e-6)
  assert out.length.shape[1] == max(map(len, wanted))

  def Run(inputs):
    assert inputs['waveform'].shape[1] <= LIMIT + 1
    found = EXPORTED(inputs['waveform'], inputs['samples'], inputs['count'])
    outputs = {k: found[k].numpy() for k in ('score', 'end')}
    texts = [b'%d' % end for end in outputs['end']]
    return {**outputs, 'hypothesis': texts}, [{'unfinished': False}] * len(texts)

  blocks = [np.split(row, np.sort(rng.integers(TIME, size=5))) for row in rows]
  for ends, one in zip(wanted, transcripts.Transcribe(Run, LIMIT, blocks), strict=True):
    assert (np.cumsum(list(map(int, one.hypothesis.split()))).tolist() or [0]) == ends


def test_the_shortest_pieces_still_reach_the_end():
  rising = np.float32([np.linspace(0, 1, TIME)])
  ends = CUTTER.Ends(tf.constant(rising), tf.constant([TIME]))
  assert ends[:, 0].numpy().tolist() == [320, 640, 960, 1280, 1600, TIME]
