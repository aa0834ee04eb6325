"""What Lingvo's searches and summaries do beyond the cases of `twins/decoding.py`."""

import itertools

import numpy as np
import pytest

from ciklo import compat as tf
from ciklo.core import base_input_generator
from ciklo.core import beam_search_helper
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core import plot
from ciklo.core import py_utils
from ciklo.core import summary_utils
from ciklo.core import target_sequence_sampler
from ciklo.core import tpu_summary
from ciklo.core.ported.decoding import hyps
from ciklo.core.ported.summaries import training
from ciklo.core.state import step_context
from tests.ported.twins import decoding as cases
from tests.support import steps

NestedMap = py_utils.NestedMap
EOS = 2
# By the last id, the log-probability of the next.
BIGRAMS = np.log(np.random.RandomState(0).dirichlet(np.ones(4), 4)).astype(np.float32)
DENSE = {'dense': layers.FCLayer.Params().Set(input_dim=3, output_dim=4, activation='NONE')}


def Callbacks(table=BIGRAMS, batch=1, states=None, change=lambda states, step: states):
  def Results(ids):
    return NestedMap(log_probs=tf.gather(table, ids), atten_probs=tf.one_hot(ids, 4))

  def Init(theta, encoded, width):
    return Results(tf.zeros([batch * width], tf.int32)), NestedMap(states or {})

  def Pre(theta, encoded, ids, states, width, step):
    return Results(ids[:, 0]), change(states, step)

  return Init, Pre, lambda theta, encoded, ids, states: states


def Search(callbacks, **fields):
  p = beam_search_helper.BeamSearchHelper.Params().Set(target_seq_len=3, num_hyps_per_beam=2)
  return p.Set(**fields).Instantiate().BeamSearchDecode(NestedMap(), NestedMap(), 0, *callbacks)


def Sample(callbacks, seed=0, **fields):
  p = target_sequence_sampler.TargetSequenceSampler.Params().Set(**{'target_seq_len': 3, **fields})
  return p.Instantiate().Sample(NestedMap(), NestedMap(), seed, *callbacks)


def Loss(task, theta, batch):
  return tf.reduce_mean(task.dense.FProp(theta.dense, batch.x))


def test_a_beam_wider_than_the_vocabulary_finds_every_output_and_no_other():
  found = Search(Callbacks(), num_hyps_per_beam=16, beam_size=1e3, valid_eos_max_logit_delta=1e3)
  outputs = [[*x, EOS] for n in range(3) for x in itertools.product([0, 1, 3], repeat=n)]
  expected = sorted(((BIGRAMS[[1, *x[:-1]], x].sum(), x) for x in outputs), reverse=True)
  np.testing.assert_allclose(found.topk_scores[0], [x for x, _ in expected] + [0] * 3, 1e-5)
  assert found.topk_lens.numpy().tolist() == [len(x) for _, x in expected] + [0] * 3
  for serialised, (score, ids) in zip(found.topk_hyps[0].numpy(), expected, strict=False):
    hyp = hyps.Hypothesis.FromString(serialised)
    assert (list(hyp.ids), hyp.normalized_score) == (ids, pytest.approx(score))
    assert [np.argmax(x.prob) for x in hyp.atten_vecs] == [1, *ids[:-1]]
  assert found.topk_hyps[0, -1] == b''


def test_the_last_step_ends_hypotheses_whatever_the_id_of_the_end():
  table = np.float32([[0, -1, -2, *[-3] * 30, -50]] * 34)
  found = Search(Callbacks(table), target_eos_id=33, force_eos_in_last_step=True)
  assert found.topk_ids.numpy().tolist() == [[0, 0, 33], [1, 0, 33]]


def test_a_nan_marks_its_own_example_alone():
  init, pre, post = Callbacks(batch=2)

  def Spoilt(*args):
    results, states = pre(*args)
    results.log_probs += np.float32([[0], [np.nan]] * 2)
    return results, states

  found = Search((init, Spoilt, post))
  np.testing.assert_array_equal(found.topk_scores, [*Search(Callbacks()).topk_scores, [np.nan] * 2])
  assert found.topk_lens[2:].numpy().tolist() == [0, 0]


@pytest.mark.parametrize(
  'fields, message',
  [
    ({'target_seq_len': 0}, 'beam_search.target_seq_len is 0'),
    ({'target_eos_id': 4}, "target_eos_id is 4; it has to be below the decoder's 4 classes"),
    ({'merge_paths': True}, 'merge_paths is True'),
    ({'reorder_tarzan_states': True}, 'reorder_tarzan_states is True'),
    ({'coverage_penalty': 1.0, 'atten_vecs_in_hypothesis_protos': False}, 'coverage_penalty is 1'),
    ({'force_eos_in_top_k': True, 'force_last_chunk_eoc_in_top_k': True}, 'with force_eos_in_top'),
  ],
)
def test_a_bad_field_is_named(fields, message):
  with pytest.raises(errors.UserError, match=message):
    Search(Callbacks(), **fields)


@pytest.mark.parametrize(
  'change, message',
  [
    (lambda x: NestedMap(x=x, y=x), r"adds or drops \['states.y'\]"),
    (lambda x: NestedMap(x=x[:, None]), r'turns states.x from float32\(2,\) into float32\(2, 1\)'),
    (lambda x: NestedMap(x=tf.cast(x, tf.int32)), 'turns states.x from float32.* into int32'),
    (lambda x: NestedMap(x=tf.zeros([5])), r'the state x of the search is \(5,\)'),
  ],
)
def test_a_state_that_cannot_be_carried_is_named(change, message):
  with pytest.raises(errors.UserError, match=message):
    Search(Callbacks(states={'x': tf.zeros([2])}, change=lambda states, _: change(states.x)))


def test_only_the_sizes_that_change_are_unknown_to_the_callbacks():
  seen = []

  def Grow(states, step):
    seen.append([states.cache.shape.as_list(), states.late.shape.as_list()])
    return NestedMap(states, cache=tf.pad(states.cache, [[0, 0], [0, 1]]), late=states.cache)

  with tf.Graph().as_default():
    states = {'cache': tf.zeros([2, 0]), 'late': tf.zeros([2, 0]), 'unused': None}
    Search(Callbacks(states=states, change=Grow))
  assert seen[-1] == [[2, None], [2, None]]


@pytest.mark.slow
def test_a_steered_search_does_not_depend_on_the_layout_of_the_states():
  plain, turned = (cases.Steered({'batch_major_compute': x}, True, True) for x in (False, True))
  tf.nest.map_structure(np.testing.assert_array_equal, plain, turned)


def test_outputs_of_different_lengths_merge():
  short, long = (Search(Callbacks(), target_seq_len=n) for n in (1, 4))
  merged = beam_search_helper.MergeBeamSearchOutputs(3, [short, long])
  scores = [*short.topk_scores[0, :1], *long.topk_scores[0]]
  np.testing.assert_array_equal(merged.topk_scores, sorted(scores, reverse=True))
  assert merged.topk_ids.shape == [3, 4]


def test_samples_follow_the_tempered_probabilities():
  ids = Sample(Callbacks(batch=4000), target_seq_len=1, temperature=2.0).ids
  weights = np.exp(BIGRAMS[1] / 2)
  np.testing.assert_allclose(np.bincount(ids[:, 0]) / 4000, weights / weights.sum(), atol=0.025)


def test_a_sampler_starts_from_the_id_that_ends_and_tells_the_callback_the_step():
  seen = []
  callbacks = Callbacks(np.float32([[0, -99, -99]] * 3), change=lambda s, t: seen.append(t) or s)
  assert Sample(callbacks, target_sos_id=EOS).ids.numpy().tolist() == [[0, 0, 0]]
  assert seen == [0, 1, 2]


@pytest.mark.parametrize('stops', [False, True])
def test_a_recurrent_sampler_draws_the_same_and_has_gradients(stops):
  table = tf.constant(BIGRAMS + np.float32([0, 0, 2, 0]))
  with tf.GradientTape() as tape:
    tape.watch(table)
    found = Sample(Callbacks(table, 2), target_seq_len=9, use_recurrent=True, use_stop_fn=stops)
  plain = Sample(Callbacks(table, 2), target_seq_len=9)
  np.testing.assert_array_equal(found.ids, plain.ids)
  assert np.array_equal(found.logits, plain.logits) == stops
  gradient = tf.convert_to_tensor(tape.gradient(found.logits, table))
  assert np.sum(gradient) == np.count_nonzero(found.logits)


@pytest.mark.parametrize('form', ['graph', pytest.param('xla', marks=pytest.mark.slow)])
def test_callbacks_in_a_step_count_report_and_draw_anew(form):
  def Body(task, theta, batch):
    def Change(states, step):
      summary_utils.StatsCounter('calls').IncBy(1)
      summary_utils.scalar('step', step)
      draw = tf.random.stateless_uniform([], task.NextSeed())
      return NestedMap(last=draw, repeats=states.repeats + tf.cast(draw == states.last, tf.float32))

    found = Search(Callbacks(states={'last': 0.0, 'repeats': 0.0}, change=Change), beam_size=1e3)
    best = tf.reshape(found.topk_scores, tf.shape(found.topk_hyps))[0, 0]
    return {'loss': Loss(task, theta, batch), 'best': best, **found.other_states}

  found, _, after = steps.Step(Body, DENSE, form)
  assert (after['calls/var'], found['step'], found['repeats']) == (3, 1, 0)
  assert found['best'] == pytest.approx(Search(Callbacks(), beam_size=1e3).topk_scores[0, 0])


def test_a_check_in_a_callback_fails_the_step():
  def Body(task, theta, batch):
    def Change(states, step):
      py_utils.CheckNumerics(tf.cast(step, tf.float32))
      py_utils.assert_equal(step < 1, True)
      return states

    Search(Callbacks(change=Change), beam_size=1e3)
    return Loss(task, theta, batch)

  with pytest.raises(errors.CikloError, match='assert_equal failed'):
    steps.Step(Body, DENSE)


def test_a_step_whose_search_grows_a_state_is_not_compiled():
  def Body(task, theta, batch):
    def Grow(states, step):
      return NestedMap(x=tf.pad(states.x, [[0, 0], [0, 1]]))

    Search(Callbacks(states={'x': tf.zeros([2, 0])}, change=Grow))
    return Loss(task, theta, batch)

  with pytest.raises(errors.UserError, match='loop_form=xla cannot run'):
    steps.Step(Body, DENSE, 'xla')


@pytest.mark.slow
def test_a_job_draws_sequences_whose_sizes_depend_on_the_data():
  def Body(task, theta, batch):
    x = tf.boolean_mask(batch.x, batch.ids > 1)[:, : tf.reduce_max(batch.ids)]
    probs, paddings = tf.fill([tf.shape(x)[0], tf.shape(x)[1], 3], 1 / 3), tf.zeros_like(x)
    texts = tf.fill(tf.shape(x)[:1], r'$\nonsense{$ and \$')
    summary_utils.AddAttentionSummaryBatchMajor('a', [probs], paddings, paddings, texts, 1)
    sequence = summary_utils.PrepareSequenceForPlot(x[:1], paddings[:1], 'x')
    summary_utils.PlotSequenceFeatures([sequence], 'features', xlabel='Time')
    with plot.MatplotlibFigureSummary('curves', (3, 2), max_outputs=1) as fig:
      plot.AddMultiCurveSubplot(fig, [x, None, -x], paddings, ['$^$', 'b', 'c'], texts, title='t')
    summary_utils.histogram_v2('x', x)
    summary_utils.text('texts', texts, family='own')
    pairs = task.vars.Transform(lambda w: py_utils.VarGrad(w, tf.ones(w.shape)))
    summary_utils.CollectVarHistogram(pairs.Filter(lambda pair: pair.grad.shape.rank == 2))
    summary_utils.AddNormSummary('own', pairs)
    tpu_summary.scalar('rows', tf.shape(x)[0])
    return Loss(task, theta, batch)

  with steps.Driver(Body, DENSE) as driver:
    [loop] = driver.Train(1) and list(driver.trainer.Advance(1, 2))
    scalars, summaries = loop.means.Values(), driver.trainer.Summaries(loop.last_batch)
  assert (scalars['rows'], scalars['grad_norm/own']) == (4, 4)
  assert scalars['a/Attention/average_normalized_entropy/0'] == pytest.approx(1 / 3)
  assert {x.tag: x.image.width or x.histo.num for one in summaries for x in one.value} == {
    'a/Attention/image': 800,
    'features/image': 800,
    'curves/image': 300,
    'x': 12,
    'own/texts': 0,
    'var_hist/dense.w': 12,
    'grad_hist/dense.w': 12,
  }


def test_a_summary_in_an_input_is_said_to_be_unreported(monkeypatch, caplog):
  class Input(base_input_generator.BaseInputGenerator):
    @classmethod
    def Params(cls):
      p = super().Params()
      p.Define('shuffle', False, '')
      return p

    def _InputBatch(self):
      summary_utils.histogram('lengths of the input', steps.IDS)
      summary_utils.scalar_input_stats('rows of the input', len(steps.IDS))
      return NestedMap(x=tf.constant(steps.X), ids=tf.constant(steps.IDS))

  monkeypatch.setattr(steps, 'Rows', Input)
  assert 'loss' in steps.Step(Loss, DENSE)[0]
  assert "'lengths of the input' is made outside the task's step" in caplog.text
  assert "'rows of the input' is made outside" in caplog.text


def test_in_a_graph_of_ones_own_summaries_are_tensorflows():
  with tf.Graph().as_default(), tf.Session() as session:
    assert summary_utils.scalar('unwanted', 1.0) is None
    with cluster_factory.ForTestingWorker(add_summary=True):
      counter = summary_utils.StatsCounter('count')
      fetches = counter.IncBy(5), counter.Value()
      summary_utils.histogram('spread', [1.0, 2.0])
    for name, shape in ('figure', [3, 2, 2]), ('undrawable', [1]):
      with plot.MatplotlibFigureSummary(name, (2, 1), max_outputs=2) as fig:
        fig.AddSubplot([tf.ones(shape)], show_colorbar=False)
    session.run(tf.global_variables_initializer())
    assert [session.run(fetches) for _ in range(2)] == [(5, 0), (10, 5)]
    found = tf.Summary.FromString(session.run(tf.summary.merge_all())).value
  assert {x.tag: x.simple_value or x.histo.num or x.image.width for x in found} == {
    'count': 10,
    'spread': 2,
    'figure/image/0': 200,
    'figure/image/1': 200,
    'undrawable/image/0': 1,
  }


def test_a_v2_summary_goes_to_the_default_writer(tmp_path):
  writer = tf.tf2.summary.create_file_writer(str(tmp_path))
  with writer.as_default(), cluster_factory.ForTestingWorker(add_summary=True):
    summary_utils.scalar_v2('x', 2.0, step=7)
  writer.close()
  *_, event = tf.train.summary_iterator(str(next(tmp_path.iterdir())))
  assert (event.step, tf.make_ndarray(event.summary.value[0].tensor)) == (7, 2)


def test_an_array_is_drawn_as_it_is_written_and_points_may_be_in_space():
  seen = []
  plot.Matrix(
    'm', (1, 1), np.eye(2), lambda fig, x: seen.extend([x.yaxis_inverted(), len(fig.axes)])
  )
  plot.Scatter('s', (2, 2), [1], [2], lambda _, x: seen.append(x.get_zlim()), zs=[3], zlim=(0, 4))
  assert seen == [True, 1, (0, 4)]


def test_a_tpu_summary_that_cannot_leave_its_loop_is_refused():
  def Body(carry, x):
    tpu_summary.scalar('x', x, while_loop_reduce='sum')
    return carry, x

  with tf.Graph().as_default():
    with tpu_summary.context(rewrite_while_loop=True):
      py_utils.Scan(Body, 0, tf.ones([2]))
      with pytest.raises(errors.UserError, match="'x' is inside a loop"):
        tpu_summary.merge_all()
    assert tpu_summary.merge_all() == {}
    with step_context.StepContext({}).Scope(), pytest.raises(errors.UserError, match='summed'):
      py_utils.Scan(Body, 0, tf.ones([2]))


def test_a_models_analysis_counts_all_and_its_parts():
  layer = DENSE['dense'].Copy().Set(name='fc').Instantiate()
  text, total = summary_utils.ModelAnalysis(layer, topn=1, part_pattern={'biases': '/b/'})
  assert total == 16
  assert text.endswith('Top-1 tensors by size\n0: fc/w/var\t12\t(3, 4)\n')
  assert 'total #params: 16\nPart: biases ("/b/")\t4\n' in text


def test_the_step_rate_is_that_of_the_last_steps(monkeypatch):
  tracker, found = summary_utils.StepRateTracker(), []
  for seconds, step in (0, 0), (50, 50), (60, 100), (70, 150):
    monkeypatch.setattr(training.time, 'time', lambda seconds=seconds: seconds)
    found.append(tracker.ComputeStepRate(step, 200))
  assert found == [(0, 0, 200), (1, 4, 400), (100 / 60, 400 / 60, 600), (5, 20, 800)]
