import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import tokenizers
from ciklo.executors.engine import protocol
from ciklo.executors.inputs import mixed
from ciklo.executors.inputs import shares
from ciklo.executors.inputs import streams
from ciklo.tasks.lm import conversations
from ciklo.tasks.lm import inputs
from tests.support import chats
from tests.support import jobs
from tests.support import runs
from tests.support import texts

# Each row is one id and an end, so a row tells its source and its place in it.
SOURCES = {'a.txt': range(10, 15), 'b.txt': range(20, 27), 'c.txt': range(30, 35)}
WEIGHTS = {'c.txt': 0.1, 'a.txt': 0.6, 'b.txt': 0.3}


def Source(folder, joined=1, **fields):
  for name, ids in SOURCES.items():
    (folder / name).write_text('\n'.join(map(str, ids)))
  p = inputs.StreamInput.Params().Set(
    data_dir=str(folder),
    mixture=WEIGHTS,
    tokenizer=tokenizers.IdTokenizer.Params(),
    sequence_length=2,
    batch_size=4 // joined,
  )
  with cluster_factory.Cluster(num_splits_per_client=joined, joined=joined):
    return streams.MakeSource('Train', p.Set(**fields))


def Rows(source, position, batches):
  with source.Open(position) as read:
    arrays, rows = read(batches)
  return arrays.labels[..., 0].ravel()[:rows].tolist()


@hypothesis.given(st.lists(st.integers(1, 10**20), min_size=1, max_size=8), st.integers(0, 10**12))
def test_each_position_has_one_source_and_each_source_its_share(weights, start):
  totals = np.arange(start, start + 30)
  counts = mixed.Counts(weights, totals)
  assert (counts.sum(0) == totals).all() and (np.diff(counts) >= 0).all()
  assert np.abs(counts - np.outer([x / sum(weights) for x in weights], totals)).max() <= 1.5


def test_each_source_goes_through_its_own_epochs_at_its_own_pace(tmp_path):
  rows = Rows(source := Source(tmp_path), 0, 25)
  for (name, ids), share in zip(SOURCES.items(), source.Shares(100), strict=True):
    own = [x for x in rows if x in ids]
    assert (share.name, share.taken) == (name, len(own)) and len(own) == round(100 * WEIGHTS[name])
    epochs = np.reshape(own[: len(own) // len(ids) * len(ids)], [-1, len(ids)])
    assert (np.sort(epochs) == ids).all() and (epochs != epochs[0]).any()
    assert share.epochs == len(own) / len(ids)


def test_a_batch_depends_on_the_seed_and_the_step_alone(tmp_path):
  rows = Rows(Source(tmp_path), 0, 12)
  assert Rows(Source(tmp_path, mixture=dict(reversed(WEIGHTS.items()))), 20, 7) == rows[20:]
  assert Rows(Source(tmp_path, random_seed=5), 0, 12) != rows
  start = protocol.InputStart(20, 5, 12, {})
  hosts = [next(shares.OwnRows(Source(tmp_path, 2), protocol.Share(i, 2), start)) for i in (0, 1)]
  assert (
    np.concatenate([x.arrays.labels[:, 0, :, 0] for x in hosts], 1).ravel().tolist() == rows[20:]
  )


def test_an_evaluation_reads_each_example_once_and_the_sources_by_turns(tmp_path):
  rows = Rows(Source(tmp_path), None, 9)
  assert sorted(rows) == [x for ids in SOURCES.values() for x in ids]
  assert {x // 10 for x in rows[:4]} == {1, 2, 3}


def test_other_weights_are_other_data(tmp_path):
  a, b = (Source(tmp_path, mixture=WEIGHTS | {'a.txt': x}).generator for x in (1, 2))
  assert a.Fingerprint() != b.Fingerprint()


@pytest.mark.parametrize(
  'fields, message',
  [
    ({'mixture': {'a.txt': 0}}, 'weights above 0'),
    ({'mixture': {'a.txt': float('nan')}}, 'weights above 0'),
    ({'mixture': ['a.txt']}, 'weights above 0'),
    ({'mixture': {'a.txt': 1, 'd.txt': 1}}, r'there is no file \S*d\.txt'),
    ({'continuous': True, 'shuffle': False}, 'None for continuous rows'),
  ],
)
def test_a_mistake_gets_one_message(tmp_path, fields, message):
  with pytest.raises(errors.UserError, match=message):
    Source(tmp_path, **fields).Size()


def test_conversations_are_mixed(tmp_path):
  for answer in ('cat', 'dog'):
    chats.WriteRows(tmp_path / f'{answer}.jsonl', [{'prompt': 'red', 'completion': answer}] * 3)
  p = conversations.ChatInput.Params().Set(
    data_dir=str(tmp_path), mixture={'cat.jsonl': 3, 'dog.jsonl': 1}, batch_size=8, packed=False
  )
  p.tokenizer.Set(**chats.WriteTokenizer(tmp_path / 'model'))
  with (source := streams.MakeSource('Train', p)).Open(0) as read:
    batch, _ = read(1)
  answers = source.generator.prepared_tokenizer.Decode(batch.labels[batch.weights > 0])
  assert (answers.count('cat'), answers.count('dog')) == (6, 2)


def test_a_run_resumes_exactly_and_counts_each_source(tmp_path, caplog):
  caplog.set_level('INFO', 'ciklo')
  (tmp_path / 'a.txt').write_text(texts.Verse())
  chats.WriteRows(tmp_path / 'b.jsonl', [{'text': 'XYZ'}] * 20)  # 72 tokens are to train on.
  for name, steps in (('whole', 6), ('run', 3), ('run', 6)):
    overrides = (
      f"{texts.TINY_LM}; input.mixture : {{'a.txt': 3, 'b.jsonl': 1}}; train.max_steps : {steps}; "
      'train.summary_interval_steps : 2; train.lr_schedule.total_steps : 6'
    )
    key = 'lm.shakespeare.Transformer'
    jobs.Run(
      tmp_path / name,
      model_registry.GetExperiment(key, overrides, data_dir=str(tmp_path)),
      'trainer',
    )
  runs.AssertIdentical(*(runs.Checkpoint(tmp_path / name) for name in ('whole', 'run')))
  assert 'b.jsonl: 25.0% of the mixture, 9 examples. So far 6 are taken: 0.67 epochs' in caplog.text
  points = runs.Events(tmp_path / 'whole/train').Scalars('mixture/a_txt/examples')
  assert [(x.step, x.value) for x in points] == [(2, 6), (4, 12), (6, 18)]
  assert 'Z' in (tmp_path / 'run/vocab/vocab.txt').read_text()
  assert len(list(tmp_path.glob('run/corpus/*/read-by-train'))) == 2
