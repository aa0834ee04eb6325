"""Inputs whose steps differ in shape."""

import collections
import itertools
import logging

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import program
from ciklo.core import py_utils
from ciklo.core import tokenizers
from ciklo.core.inputs import bucketed_input
from ciklo.core.inputs import sequence_input
from ciklo.executors import driver
from ciklo.executors.engine import options
from ciklo.executors.engine import protocol
from ciklo.executors.inputs import bounds
from ciklo.executors.inputs import bucketed
from ciklo.executors.inputs import shares
from ciklo.executors.inputs import streams
from tests.support import buckets
from tests.support import hosts
from tests.support import runs
from tests.support import toys

LENGTHS = st.lists(st.integers(0, 30), min_size=1, max_size=40)
HALVED = "datasets['Train'].bucket_batch_limit : [4, 2];"


class Ramps(bucketed_input.BucketedInputGenerator):
  """Example i is 1, 2, ... up to its length."""

  @classmethod
  def Params(cls):
    p = super().Params().Set(batch_size=2)
    p.Define('lengths', [], 'Of the examples.')
    p.Define('understated', 0, 'What `Lengths` takes off.')
    return p

  def NumExamples(self):
    return len(self.params.lengths)

  def ReadExamples(self, indices):
    ramp = np.arange(1, 33)
    lengths = np.take(self.params.lengths, indices)[:, None]
    return py_utils.NestedMap(id=indices, x=ramp * (ramp <= lengths))

  def Lengths(self, indices):
    return np.take(self.params.lengths, indices) - self.params.understated

  def BucketSpec(self, sizes):
    return py_utils.NestedMap(id=tf.TensorSpec([], tf.int64), x=tf.TensorSpec(sizes, tf.int64))


def Source(lengths, do_eval=False, joined=1, **fields):
  with cluster_factory.Cluster(do_eval, joined, joined=joined):
    return streams.MakeSource('Some', Ramps.Params().Set(lengths=list(lengths), **fields))


def Steps(stream, count):
  """Returns each step's examples, as a list."""
  steps = (ids.ravel().tolist() for stack in stream for ids in stack.arrays.id)
  return list(itertools.islice(steps, count))


def Driver(overrides='', form='graph', feed='staged', **how):
  own = None if 'engine' in how else options.Options(options.LoopForm(form), options.Feed(feed))
  return driver.Driver(
    model_registry.GetExperiment(buckets.KEY).Override(overrides), None, own, **how
  )


@hypothesis.given(LENGTHS, st.integers(1, 4))
def test_proposed_bounds_pad_least(lengths, count):
  def Places(ends):
    return sum(min(end for end in ends if end >= length) for length in lengths)

  census = bounds.Census()
  for part in np.array_split(np.array(lengths)[:, None], min(3, len(lengths))):
    census.Add(part)
  *others, last = sorted({max(length, 1) for length in lengths})
  choices = itertools.combinations(others, min(count - 1, len(others)))
  found = census.Propose(count)
  assert len(found) <= count and found == sorted(set(found))
  assert Places(found) == min(Places([*ends, last]) for ends in choices)


def test_bounds_among_very_many_lengths_are_nearly_even():
  census = bounds.Census()
  census.Add(np.arange(1, 100_001)[:, None])
  np.testing.assert_allclose(census.Propose(4), [25_000, 50_000, 75_000, 100_000], rtol=0.01)


@hypothesis.given(LENGTHS, st.integers(1, 4), st.integers(1, 3), st.integers(1, 5), st.data())
def test_a_stream_goes_on_from_any_step_as_it_would_have(lengths, count, run, chunk, data):
  fields = {'num_buckets': count, 'bucket_steps': run}
  whole = Steps(streams.Training(Source(lengths, **fields), 2, 0, 0, 7), 30)
  step = data.draw(st.integers(0, 29))
  rest = streams.Training(Source(lengths, **fields), 2, sum(map(len, whole[:step])), step, chunk)
  assert Steps(rest, 30 - step) == whole[step:]


@hypothesis.given(LENGTHS, st.lists(st.integers(1, 4), min_size=3, max_size=3))
def test_every_example_comes_as_often_as_any_other(lengths, limits):
  source = Source(lengths, bucket_upper_bound=[5, 12, 30], bucket_batch_limit=limits)
  seen = collections.Counter()
  for stack in itertools.islice(streams.Training(source, 1, 0, 0, 1), 60):
    ids, x = stack.arrays.id.ravel(), stack.arrays.x[0, 0]
    own = np.take(lengths, ids)
    [number] = set(bounds.Numbers([5, 12, 30], own))
    assert x.shape == (limits[number], [5, 12, 30][number]) and (x.max(1) == own).all()
    seen.update(ids)
  counts = [seen[i] for i in range(len(lengths))]
  # A bucket is at most a step ahead or behind, and within it an example at most one epoch.
  assert max(counts) - min(counts) <= 2 * max(limits) + 1
  for number in range(3):
    own = np.array(counts)[bounds.Numbers([5, 12, 30], lengths) == number]
    assert not own.size or np.ptp(own) <= 1


def test_one_bucket_has_the_order_of_none():
  with_one, without = (Source(range(9), num_buckets=count) for count in (1, 0))
  assert Steps(streams.Training(with_one, 1, 0, 0, 4), 20) == Steps(
    streams.Training(without, 1, 0, 0, 4), 20
  )


def test_replicas_devices_and_hosts_get_the_rows_of_one_large_batch():
  def Of(limits, **how):
    return Source(range(25), bucket_upper_bound=[9, 30], bucket_batch_limit=limits, **how)

  wanted = Steps(streams.Training(Of([8, 4]), 1, 0, 0, 3), 20)
  assert Steps(streams.Training(Of([2, 1]), 4, 0, 0, 3), 20) == wanted
  assert Steps(streams.Training(Of([2, 1], joined=4), 1, 0, 0, 3), 20) == wanted
  start = protocol.InputStart(0, 0, 3, {})
  halves = [
    Steps(shares.OwnRows(Of([2, 1], joined=4), protocol.Share(i, 2), start), 20) for i in (0, 1)
  ]
  assert [a + b for a, b in zip(*halves, strict=True)] == wanted


def test_bucket_steps_in_a_row_share_a_stack():
  source = Source(range(24), num_buckets=3, bucket_steps=4)
  assert [len(x) for x in itertools.islice(streams.Training(source, 1, 0, 0, 4), 6)] == [4] * 6


@hypothesis.given(LENGTHS, st.integers(1, 3), st.integers(1, 45), st.integers(1, 9))
def test_a_pass_has_each_example_once_and_whole_even_past_the_last_bound(
  lengths, replicas, limit, at_once
):
  source = Source(lengths, True, bucket_upper_bound=[4, 10], bucket_batch_limit=[3, 2])
  found = {}
  with pytest.MonkeyPatch.context() as patch:
    patch.setattr(bucketed, '_AT_ONCE', at_once)
    for stack in streams.OnePass(source, replicas, limit, 2):
      real = stack.arrays.weight > 0
      assert real.sum() == stack.examples.sum() and not found.keys() & set(stack.arrays.id[real])
      found |= zip(stack.arrays.id[real], stack.arrays.x[real].max(1), strict=True)
  assert found == dict(enumerate(lengths[:limit]))


def test_training_says_what_it_leaves_out_and_how_much_is_padding(caplog):
  source = Source([1, 4, 5, 10, 11, 17], bucket_upper_bound=[4, 10])
  with caplog.at_level(logging.WARNING):
    assert set(np.ravel(Steps(streams.Training(source, 1, 0, 0, 1), 8))) == {0, 1, 2, 3}
  assert '2 of the 6 examples' in caplog.text and 'with 17 or more' in caplog.text
  assert f'{1 - 20 / 28:.1%} is padding' in source.Describe()
  with pytest.raises(errors.UserError, match='2 of the 2 examples'):
    Source([11, 17], bucket_upper_bound=[10]).Buckets()


@pytest.mark.parametrize(
  ('fields', 'message'),
  [
    ({'bucket_upper_bound': [5, 5]}, 'each above the one before'),
    ({'bucket_upper_bound': [5, 9], 'bucket_batch_limit': [1]}, 'bucket_batch_limit'),
    ({'num_buckets': 2, 'bucket_batch_limit': [1, 1]}, 'empty without bucket_upper_bound'),
    ({'num_buckets': 65}, 'at most 64'),
    ({'bucket_steps': 2}, '1 without buckets'),
    ({'num_buckets': 1, 'understated': 1}, "'x' of Ramps has more than padding"),
    ({'num_buckets': 1, 'understated': 0.5}, 'Ramps.Lengths has to give'),
  ],
)
def test_mistakes_are_named(fields, message):
  with pytest.raises(errors.UserError, match=message):
    next(streams.Training(Source([3, 9], **fields), 1, 0, 0, 1))


@pytest.fixture(scope='module')
def plain():
  with Driver() as running:
    running.Train(5)
    earlier = running.Values()
    running.Train(6)
    records = []
    running.Decode('Dev', records.append)
    return earlier, running.Values(), running.Evaluate('Dev'), records


def test_a_run_resumes_bit_for_bit(plain):
  with Driver() as running:
    running.Load(plain[0])
    running.Train(6)
    runs.AssertIdentical(running.Values(), plain[1])


def test_scores_are_those_without_buckets(plain):
  _, values, scores, records = plain
  whole = "datasets['Dev'].bucket_upper_bound : []; datasets['Dev'].bucket_batch_limit : []"
  with Driver(whole) as running:
    running.Load(values)
    runs.AssertClose(scores, running.Evaluate('Dev'), 1e-5, ignore=['square'])
    wanted = []
    running.Decode('Dev', wanted.append)
  for found, one in zip(sorted(records, key=lambda x: x['id']), wanted, strict=True):
    assert found['name'] == one['name']
    np.testing.assert_allclose(found['logits'], one['logits'], atol=1e-5)


WAYS = {
  'replicas': (HALVED, {'num_replicas': 2}),
  'pjrt': (HALVED, {'num_replicas': 2, 'engine': 'pjrt'}),
  'xla': ('', {'form': 'xla'}),
  'infeed': ('', {'feed': 'infeed'}),
}


@pytest.mark.parametrize('way', runs.Slow(list(WAYS), but=['replicas', 'pjrt']))
def test_every_way_to_run_gives_the_same(plain, way):
  with Driver(WAYS[way][0], **WAYS[way][1]) as running:
    running.Train(11)
    runs.AssertClose(running.Values(), plain[1], 1e-3)
    runs.AssertClose(running.Evaluate('Dev'), plain[2], 1e-3, ignore=['square'])


def test_given_arrays_are_decoded_in_the_longest_shape(plain):
  with Driver() as running:
    running.Load(plain[1])
    examples = running.trainer.source.generator.params.Copy().Set(size=21).Instantiate()
    found = running.Predict(examples.ReadExamples(np.arange(21)))
  wanted = [x['logits'] for x in sorted(plain[3], key=lambda x: x['id'])]
  np.testing.assert_allclose(found.logits, wanted, atol=1e-5)


def test_a_fused_program_is_refused():
  experiment = model_registry.GetExperiment(buckets.KEY)
  experiment.params.program_schedule = program.FusedProgramScheduleForTask('Train', 10, 'Dev')
  with driver.Driver(experiment) as running, pytest.raises(errors.UserError, match='buckets off'):
    running.Train(1)


@pytest.mark.slow
def test_two_hosts_that_stop_and_go_on_equal_one_trainer(cli, tmp_path_factory):
  own = 'task.summaries : True; train.max_steps : 30;'
  first, _ = hosts.Finish(
    hosts.Hosts(cli, own + HALVED + 'train.max_steps : 13', model=buckets.KEY)
  )
  assert 'global batch 4 to 8' in first and 'is padding' in first
  hosts.Finish(hosts.Hosts(cli, own + HALVED, model=buckets.KEY))
  with Driver(own) as running:
    running.Train(30)
    runs.AssertClose(runs.Checkpoint(cli.logdir), running.Values(), 1e-3)
  assert sorted(x['id'] for x in runs.Records(cli.logdir / 'decoder_dev', 30)) == list(range(21))


def test_a_task_that_takes_any_length_has_one_loop_for_each_batch_size(monkeypatch):
  own = "datasets['Train'].bucket_upper_bound : [1, 2, 4]; datasets['Train'].bucket_batch_limit : "
  found = []
  for any_length, loops in ((False, 3), (True, 2)):
    monkeypatch.setattr(toys.Tagger, 'TAKES_ANY_LENGTH', any_length)
    with Driver(own + '[8, 4, 4]') as running:
      running.Train(9)
      found.append(running.Values())
      assert len(running.trainer.Loops()) == loops
  runs.AssertClose(*found, 1e-5)


def test_messages_name_the_data_set():
  with pytest.raises(errors.UserError, match="the input of 'Some' is empty"):
    Source([]).Size()


def test_a_mixture_keeps_its_shares_across_buckets(tmp_path):
  lines = {'a': ['10 ' * n for n in (1, 2, 7)], 'b': ['20 ' * n for n in (5, 6, 7, 8, 1)]}
  for name, own in lines.items():
    (tmp_path / f'{name}.tsv').write_text('src\ttgt\n' + ''.join(f'{x}\t5\n' for x in own))
  p = sequence_input.PairInput.Params().Set(
    data_dir=str(tmp_path),
    mixture={'a.tsv': 3, 'b.tsv': 1},
    tokenizer=tokenizers.IdTokenizer.Params(),
    bucket_upper_bound=[3, 9],
    bucket_batch_limit=[4, 2],
  )
  with pytest.raises(errors.UserError, match='packed_input'):
    streams.MakeSource('Train', p)
  source, seen = streams.MakeSource('Train', p.Set(packed_input=False)), collections.Counter()
  for stack in itertools.islice(streams.Training(source, 1, 0, 0, 1), 200):
    assert stack.arrays.src.ids.shape[2:] in ((4, 3), (2, 9))
    seen.update(x.decode().strip() for x in stack.arrays.src.text.ravel())
  shares = [seen[x.strip()] / seen.total() for own in lines.values() for x in own]
  np.testing.assert_allclose(shares, [3 / 4 / 3] * 3 + [1 / 4 / 5] * 5, atol=0.01)
