import datetime
import json
import sys

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core.text import arrow
from ciklo.core.text import patterns
from ciklo.core.text import records
from ciklo.tools import predict_inputs
from tests.support import chats
from tests.support import runs
from tests.support import texts

pa = pytest.importorskip('pyarrow', reason='needs the extra `parquet`')
parquet = pytest.importorskip('pyarrow.parquet')
FORMS = ['parquet', 'stream.arrow', 'file.arrow']


def Write(path, table):
  """Takes a table, or its columns."""
  table = pa.table(table)
  path.parent.mkdir(parents=True, exist_ok=True)
  if path.suffix == '.parquet':
    return parquet.write_table(table, path, row_group_size=3)
  new = pa.ipc.new_file if path.name.endswith('file.arrow') else pa.ipc.new_stream
  with new(str(path), table.schema) as writer:
    writer.write_table(table, max_chunksize=3)


def Save(folder, *shards):
  """Writes a folder as `save_to_disk` does, and a cache as `map` leaves one."""
  names = [f'data-{i:05}-of-{len(shards):05}.arrow' for i in range(len(shards))]
  for name, shard in zip([*names, 'cache-1f.arrow'], [*shards, shards[0]], strict=True):
    Write(folder / name, shard)
  (folder / 'state.json').write_text(json.dumps({'_data_files': [{'filename': x} for x in names]}))


def Files(path, *columns):
  kind, paths = patterns.Match(str(path), '')
  return records.Files(kind, [paths], columns)


@hypothesis.given(st.lists(st.text(max_size=4), max_size=9), st.sampled_from(FORMS), st.data())
def test_rows_come_as_they_were_written_from_any_row_on(tmp_path, monkeypatch, rows, form, data):
  monkeypatch.setattr(arrow, '_BATCH_ROWS', 2)
  table = {'n': pa.array(range(len(rows)), pa.int8()), 'text': pa.array(rows, pa.string())}
  Write(path := tmp_path / f'a.{form}', table)
  found = [(x.line, *x.values) for x in Files(path, 'text', 0).Read()]
  assert found == [(i + 1, x, str(i)) for i, x in enumerate(rows)]
  after = data.draw(st.integers(0, len(rows)))
  blocks = [block for _, block in Files(path, 'text').Blocks(5, 0, after)]
  assert [(x.line, *x.values) for y in blocks for x in y.Records()] == [
    x[:2] for x in found[after:]
  ]


@pytest.mark.parametrize('form', FORMS)
def test_values_are_those_of_json_lines_also_from_an_object_store(tmp_path, form):
  row = {'pair': {'en': 'a'}, 'words': ['b', 'c'], 'ids': [4, 5], 'score': 0.5, 'label': True}
  Write(path := tmp_path / f'a.{form}', pa.Table.from_pylist([row]))
  tf.io.gfile.copy(str(path), remote := f'ram://{path}')
  for place in (path, remote):
    [record] = Files(place, 'pair.en', 'words', 'ids', 'score', 'label').Read()
    assert list(record.values) == ['a', 'b c', [4, 5], '0.5', 'true']


@pytest.mark.parametrize('form', FORMS)
def test_objects_lack_the_keys_that_a_table_fills_with_null(tmp_path, form):
  rows = [{'messages': [{'role': 'user'}, {'role': 'tool', 'name': 'x'}]}, {'prompt': 'p'}]
  Write(path := tmp_path / f'a.{form}', pa.Table.from_struct_array(pa.array(rows)))
  assert list(Files(path).Objects()) == [(str(path), i + 1, x) for i, x in enumerate(rows)]


def test_a_column_of_json_is_decoded(tmp_path):
  Write(path := tmp_path / 'a.parquet', {'x': pa.array(['{"a": [1]}', '{'], pa.json_())})
  with pytest.raises(errors.UserError, match=r"a\.parquet:2: cannot read 'x'"):
    list(Files(path).Objects())
  Write(path, {'x': pa.array(['{"a": [1]}'], pa.json_())})
  assert [row for *_, row in Files(path).Objects()] == [{'x': {'a': [1]}}]


@pytest.mark.parametrize(
  'table, message',
  [
    ({'text': ['a'] * 4 + [None]}, r"a\.parquet:5: 'text' has to be a text.*not null"),
    ({'text': [datetime.date(2020, 1, 1)]}, r'a\.parquet:1: .*not date'),
    ({'text': [float('nan')]}, 'not NaN'),
    ({'body': ['a']}, "there is no column 'text', only 'body'"),
    ({'text': pa.array([b'a', b'\xff']).view(pa.string())}, r"a\.parquet:2: cannot read 'text'"),
  ],
)
def test_a_bad_value_is_named_by_file_and_row(tmp_path, table, message):
  Write(path := tmp_path / 'a.parquet', table)
  with pytest.raises(errors.UserError, match=message):
    list(Files(path, 'text').Read())


@hypothesis.given(st.sampled_from(FORMS), st.floats(0, 0.9))
def test_a_cut_file_is_refused(tmp_path, form, share):
  Write(path := tmp_path / f'a.{form}', {'text': ['some text' * 40]})
  path.write_bytes((whole := path.read_bytes())[: int(share * len(whole))])
  with pytest.raises(errors.UserError, match=rf'a\.{form}:1: cannot be read as'):
    list(Files(path, 'text').Read())


def test_predict_takes_a_column(tmp_path):
  Write(path := tmp_path / 'a.parquet', {'text': ['a', 'b']})
  items = predict_inputs.Items({'text': tf.TensorSpec([None], tf.string)}, str(path), None)
  assert [(x.place['line'], x.read()) for x in items] == [(1, {'text': 'a'}), (2, {'text': 'b'})]


def test_the_extra_is_named(tmp_path, monkeypatch):
  Write(path := tmp_path / 'a.parquet', {'text': ['a']})
  monkeypatch.setitem(sys.modules, 'pyarrow', None)
  with pytest.raises(errors.UserError, match=r'ciklo\[parquet\]'):
    list(Files(path, 'text').Read())


def test_a_split_is_found_in_each_layout(tmp_path):
  def Found(folder, pattern, split='train'):
    _, paths = patterns.Match(pattern, str(tmp_path / folder), split)
    return [x.removeprefix(f'{tmp_path / folder}/') for x in paths]

  row, shards = {'text': ['a']}, [f'data/train-0000{i}-of-00002-{i}f.parquet' for i in range(2)]
  for name in [*shards, 'data/test-00000-of-00001.parquet', 'validation.parquet']:
    Write(tmp_path / 'hub' / name, row)
  for name in ('one', 'dict/train', 'dict/validation'):
    Save(tmp_path / name, row)
  only = 'data-00000-of-00001.arrow'
  for pattern in ('train.jsonl', 'input.txt', '*.csv'):
    assert Found('hub', pattern) == shards and Found('one', pattern) == [only]
    assert Found('dict', pattern) == [f'train/{only}']
  assert Found('hub', 'dev.jsonl') == ['validation.parquet']
  assert Found('.', 'dict', 'dev') == Found('.', 'dict/dev') == [f'dict/validation/{only}']
  for folder, pattern in (('one', 'dev.jsonl'), ('hub', 'prompts.txt'), ('hub', 'text:train')):
    with pytest.raises(errors.UserError, match='there is no file'):
      Found(folder, pattern)
  with pytest.raises(errors.UserError, match="without Parquet or Arrow files of the split 'test'"):
    Found('.', 'dict', 'test')
  (tmp_path / 'hub' / shards[1]).unlink()
  with pytest.raises(errors.UserError, match='train-00001-of-00002 is missing'):
    Found('hub', 'train.jsonl')
  Save(tmp_path / 'one', row, row)
  (tmp_path / 'one/data-00001-of-00002.arrow').unlink()
  with pytest.raises(errors.UserError, match=r"state\.json lists 'data-00001-of-00002\.arrow'"):
    Found('one', 'train.jsonl')


def Everything(p):
  with cluster_factory.Cluster():
    source = p.Instantiate()
  return dict(source.ReadExamples(np.arange(source.NumExamples())).FlattenItems())


def test_a_saved_data_set_takes_the_place_of_parallel_text(tmp_path):
  pairs = texts.Pairs(40)
  texts.WriteParallel(tmp_path, 'train', pairs)
  tables = [
    dict(zip(['src', 'tgt'], zip(*x, strict=True), strict=True)) for x in (pairs[:9], pairs[9:])
  ]
  Save(tmp_path / 'saved/train', *tables)
  found = [
    model_registry.GetExperiment('mt.text.Transformer', texts.TINY_MT, data_dir=str(folder))
    for folder in (tmp_path, tmp_path / 'saved')
  ]
  runs.AssertIdentical(*(Everything(x.Input('Train')) for x in found))


def test_conversations_are_those_of_json_lines(tmp_path):
  from ciklo.tasks.lm import conversations

  chats.WriteRows(tmp_path / 'train.jsonl', rows := chats.Chats(6))
  Write(tmp_path / 'hub/train.parquet', pa.Table.from_struct_array(pa.array(rows)))
  p = conversations.ChatInput.Params().Set(split='train', batch_size=1, sequence_length=32)
  p.tokenizer.Set(**chats.WriteTokenizer(tmp_path / 'model'))
  runs.AssertIdentical(*(Everything(p.Set(data_dir=str(x))) for x in (tmp_path, tmp_path / 'hub')))
