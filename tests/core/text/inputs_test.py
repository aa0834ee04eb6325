import json
import os

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest

from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import tokenizers
from ciklo.core.text import packing
from ciklo.core.text import sequence_input
from ciklo.core.text import text_input
from ciklo.executors.inputs import shuffling
from tests.support import runs
from tests.support import texts

PAIRS = texts.Pairs(300)


def Input(folder, logdir='', do_eval=False, **fields):
  p = sequence_input.PairInput.Params().Set(
    data_dir=str(folder),
    file_pattern=['train.src', 'train.tgt'],
    tokenizer=tokenizers.WordTokenizer.Params().Set(vocab_size=20),
    batch_size=4,
    source_max_length=16,
    target_max_length=16,
  )
  with cluster_factory.Cluster(do_eval, logdir=str(logdir)).Scope():
    return p.Set(**fields).Instantiate()


def Everything(source):
  return source.ReadExamples(np.arange(source.NumExamples()))


def Unpacked(source):
  batch, decode = Everything(source), source.prepared_tokenizer.Decode
  return [
    tuple(decode(side.labels[row][side.segment_ids[row] == n]) for side in (batch.src, batch.tgt))
    for row in range(source.NumExamples())
    for n in range(1, batch.src.segment_ids[row].max() + 1)
  ]


def test_packing_keeps_every_pair_once_with_little_padding(tmp_path, monkeypatch):
  monkeypatch.setattr(text_input, '_GROUP_RECORDS', 200)
  texts.WriteParallel(tmp_path, 'train', PAIRS)
  source = Input(tmp_path)
  assert sorted(Unpacked(source)) == sorted(PAIRS)
  tgt = Everything(source).tgt
  assert tgt.paddings.mean() < 0.15
  firsts = (tgt.segment_pos == 0) & (tgt.weights > 0)
  assert (tgt.ids[firsts] == 1).all() and firsts.sum() == (tgt.labels == 2).sum() == len(PAIRS)
  assert (tgt.ids[:, 1:] == tgt.labels[:, :-1])[tgt.segment_pos[:, 1:] > 0].all()


def test_the_tokens_of_a_batch_are_the_words_and_ends_of_both_sides(tmp_path):
  texts.WriteParallel(tmp_path, 'train', PAIRS)
  source = Input(tmp_path)
  expected = sum(len(side.split()) + 1 for pair in PAIRS for side in pair)
  assert source.CountTokens(Everything(source).Transform(lambda x: x[None, None])) == expected


@hypothesis.given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 7)), max_size=120))
def test_rows_hold_each_example_once_and_never_overflow(lengths):
  lengths = np.array(lengths, int).reshape(-1, 2)
  rows = packing.Pack(lengths, [9, 7], seed=0)
  assert sorted(i for row in rows for i in row) == list(range(len(lengths)))
  assert all(row and (lengths[row].sum(0) <= [9, 7]).all() for row in rows)


def test_training_drops_long_examples_and_evaluation_cuts_them(tmp_path, caplog):
  pairs = [('red', 'rot'), ('red ' * 20 + 'cat', 'rot'), ('cat', '')]
  texts.WriteParallel(tmp_path, 'train', pairs)
  assert sorted(Unpacked(Input(tmp_path))) == sorted(pairs[::2])
  assert 'train.src:3 is blank on one side' in caplog.text
  assert '1 of the 3 examples' in caplog.text and 'train.src:2' in caplog.text
  scored = Everything(Input(tmp_path, do_eval=True))
  assert [x.decode() for x in scored.src.text] == [source for source, _ in pairs]
  assert scored.src.weights.sum(1).tolist() == [2, 16, 2] and 'are cut' in caplog.text


@pytest.mark.parametrize('logdir', ['{}/run', 'ram://{}/run'])
def test_a_corpus_is_built_once_and_anew_when_its_file_changes(tmp_path, monkeypatch, logdir):
  logdir = logdir.format(tmp_path)
  texts.WriteParallel(tmp_path, 'train', PAIRS)
  first = dict(Everything(Input(tmp_path, logdir)).FlattenItems())
  with monkeypatch.context() as patch:
    patch.delattr(text_input.TextInput, '_Records')
    runs.AssertIdentical(dict(Everything(Input(tmp_path, logdir)).FlattenItems()), first)
  texts.WriteParallel(tmp_path, 'train', PAIRS[:5])
  assert sorted(Unpacked(Input(tmp_path, logdir))) == sorted(PAIRS[:5])


def test_a_damaged_corpus_is_built_again(tmp_path):
  texts.WriteParallel(tmp_path, 'train', PAIRS)
  first = Unpacked(Input(tmp_path, tmp_path / 'run'))
  next(tmp_path.glob('run/corpus/*/tokens')).write_bytes(b'cut')
  assert Unpacked(Input(tmp_path, tmp_path / 'run')) == first


def test_ids_are_taken_as_they_are_but_checked(tmp_path):
  def Ids(row, cls=tokenizers.IdTokenizer):
    (tmp_path / 'a.jsonl').write_text(json.dumps(row))
    tokenizer = cls.Params().Set(vocab_size=9)
    return Unpacked(Input(tmp_path, file_pattern='a.jsonl', tokenizer=tokenizer))

  assert Ids({'src': [1, 5, 6, 2], 'tgt': '7 8'}) == [('5 6', '7 8')]
  with pytest.raises(errors.UserError, match=r'a\.jsonl:1: the id 9 is not below'):
    Ids({'src': [9], 'tgt': [3]})
  with pytest.raises(errors.UserError, match=r'a\.jsonl:1: no vocabulary can be learned'):
    Ids({'src': [4], 'tgt': [3]}, tokenizers.WordTokenizer)


@pytest.mark.parametrize(
  'fields, message',
  [
    ({'file_pattern': 'train.src'}, 'a list with a pattern for each'),
    ({'columns': [0, 1]}, 'None for plain text'),
    ({'file_pattern': 'tsv:train.src', 'columns': [0]}, 'a name or number for each'),
    ({'file_pattern': ['empty', 'empty']}, 'empty holds no text'),
    ({'source_max_length': 2}, '300 of the 300 examples'),
    ({'data_dir': ''}, '--data_dir is needed'),
  ],
)
def test_a_mistake_gets_one_message(tmp_path, fields, message):
  texts.WriteParallel(tmp_path, 'train', PAIRS)
  (tmp_path / 'empty').write_text('\n')
  with pytest.raises(errors.UserError, match=message):
    Input(tmp_path, **fields).NumExamples()


@hypothesis.given(st.integers(1, 3000), st.integers(0, 9))
def test_a_computed_order_is_a_permutation_in_whatever_parts(monkeypatch, size, epoch):
  monkeypatch.setattr(shuffling, 'MOST_LISTED', 0)
  order = shuffling.Permutation(size, [1, epoch])
  whole = order(0, size).tolist()
  assert sorted(whole) == list(range(size))
  assert [*order(0, size // 3), *order(size // 3, size)] == whole


def test_a_huge_order_is_well_mixed():
  size = 10**12
  first, second = (shuffling.Permutation(size, [1, epoch])(0, 10_000) for epoch in (0, 1))
  assert np.histogram(first, 10, (0, size))[0].min() > 900
  assert np.abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.04


def test_a_split_that_reads_the_training_files_is_pointed_out(tmp_path, caplog):
  texts.WriteParallel(tmp_path, 'train', PAIRS)
  Input(tmp_path, split='dev', train_input=Input(tmp_path, split='train').params).NumExamples()
  assert "'dev' reads the training files" in caplog.text


def test_files_that_differ_only_in_folder_and_content_get_a_corpus_each(tmp_path):
  for split, row in (('a', 'red\tcat'), ('b', 'cat\tred')):
    (tmp_path / split).mkdir()
    (tmp_path / split / 'x.tsv').write_text(row)
    os.utime(tmp_path / split / 'x.tsv', (0, 0))
    source = Input(tmp_path, tmp_path / 'run', file_pattern=f'{split}/x.tsv', columns=[0, 1])
    assert Unpacked(source) == [tuple(row.split())]


def test_each_example_of_an_evaluation_names_its_file_and_line(tmp_path):
  texts.WriteParallel(tmp_path, 'a', [('', ''), ('red', 'rot')])
  texts.WriteParallel(tmp_path, 'b', [('cat', 'Katze'), (' ', ''), ('dog', 'Hund')])
  batch = Everything(Input(tmp_path, do_eval=True, file_pattern=['*.src', '*.tgt']))
  found = [tuple(text_input.Origin(batch, i).values()) for i in range(3)]
  assert found == [('a.src', 2), ('b.src', 1), ('b.src', 3)]


@pytest.mark.parametrize(
  'line, warning',
  [
    ('der Hund red <unk>', '4 of the 8 tokens'),
    ('<unk> red <unk>', ''),
    ('red ' * 10 + 'fox', ''),
  ],
)
def test_a_large_share_of_unknown_tokens_is_counted_at_each_start(tmp_path, caplog, line, warning):
  texts.WriteParallel(tmp_path, 'train', [(line, line)])
  (path := tmp_path / 'words.txt').write_text('<unk>\n<s>\n</s>\nred\n')
  tokenizer = tokenizers.WordTokenizer.Params().Set(vocab_filepath=str(path))
  for _ in range(2):
    caplog.clear()
    Input(tmp_path, tmp_path / 'run', tokenizer=tokenizer).NumExamples()
    found = [x.getMessage() for x in caplog.records if x.levelname == 'WARNING']
    assert [warning in x and 'train.src:1' in x for x in found] == [True] * bool(warning)
