"""Files as people save them give the same records, and broken ones a message with the place."""

import csv
import gzip
import io
import json

import hypothesis
from hypothesis import strategies as st
import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.core.text import lines
from ciklo.core.text import patterns
from ciklo.core.text import records
from ciklo.core.text import tfrecords

PAIRS = [
  ('a "lone quote', 'x\u2028y'),
  ('"starts with one', 'Grüße, 犬; $x$'),
  ('5" nail', 'z\x85.'),
]
SAVED = {
  'clean': lambda text: text.encode(),
  'bom_crlf': lambda text: text.replace('\n', '\r\n').encode('utf-8-sig'),
  'old_mac': lambda text: text.replace('\n', '\r').encode(),
  'utf16': lambda text: text.encode('utf-16'),
  'utf16_be': lambda text: ('\ufeff' + text).encode('utf-16-be'),
  'no_last_newline': lambda text: text[:-1].encode(),
  'blank_rows': lambda text: ('\n' + text.replace('\n', '\n \n')).encode(),
  'gzip': lambda text: gzip.compress(text.encode('utf-16')),
}


def Csv(rows, **options):
  out = io.StringIO()
  csv.writer(out, lineterminator='\n', **options).writerows(rows)
  return out.getvalue()


ROWS = [('id', 'tgt', 'src'), *((str(i), b, a) for i, (a, b) in enumerate(PAIRS))]
FORMS = {
  'parallel': {f'a.{i}': ''.join(pair[i] + '\n' for pair in PAIRS) for i in (0, 1)},
  'tsv': {'a.tsv': ''.join('\t'.join(row) + '\n' for row in ROWS)},
  'spreadsheet_tsv': {'a.tsv': Csv(ROWS, delimiter='\t')},
  'quoted_tsv': {'a.tsv': Csv(ROWS, delimiter='\t', quoting=csv.QUOTE_ALL)},
  'csv': {'a.csv': Csv(ROWS)},
  'semicolons': {'a.csv': Csv(ROWS, delimiter=';')},
  'jsonl': {
    'a.jsonl': ''.join(
      json.dumps({'src': a, 'tgt': b}, ensure_ascii=False) + '\n' for a, b in PAIRS
    )
  },
}


def Read(folder, contents, columns=('src', 'tgt')):
  for name, data in contents.items():
    (folder / name).write_bytes(data)
  kinds, paths = zip(*(patterns.Match(name, str(folder)) for name in contents), strict=True)
  return [tuple(record.values) for record in records.Files(kinds[0], paths, columns).Read()]


def Examples(folder, features, compression=''):
  with tf.io.TFRecordWriter(str(folder / 'made'), compression) as writer:
    for one in features:
      example = tf.train.Example()
      for name, value in one.items():
        feature = example.features.feature[name]
        kind = feature.int64_list if isinstance(value, list) else feature.bytes_list
        kind.value.extend(value if isinstance(value, list) else [value])
      writer.write(example.SerializeToString())
  return (folder / 'made').read_bytes()


@pytest.mark.parametrize('form', FORMS)
def test_every_format_gives_the_same_records_however_it_is_saved(tmp_path, form):
  for way, save in SAVED.items():
    assert Read(tmp_path, {name: save(text) for name, text in FORMS[form].items()}) == PAIRS, way


@pytest.mark.parametrize('compression', ['', 'GZIP', 'ZLIB'])
def test_tfrecords_hold_texts_or_ids(tmp_path, compression):
  data = Examples(tmp_path, [{'src': a.encode(), 'tgt': [4, 5]} for a, _ in PAIRS], compression)
  assert Read(tmp_path, {'a.tfrecord-00000-of-00001': data}) == [(a, [4, 5]) for a, _ in PAIRS]


def test_columns_by_number_and_by_path(tmp_path):
  assert Read(tmp_path, {'a.csv': b'a, b;c\nd;e\n'}, (1, 0)) == [('c', 'a, b'), ('e', 'd')]
  assert Read(tmp_path, {'a.csv': b'TGT, Src\na, "b, c"\n'}) == [('b, c', 'a')]
  assert Read(tmp_path, {'a.csv': b'sep=|\na,b|c\n'}, (1, 0)) == [('c', 'a,b')]
  assert Read(tmp_path, {'a.jsonl': b'{"t": {"en": "a"}, "n": 1}'}, ('t.en', 'n')) == [('a', '1')]


_LINE = st.text(st.characters(codec='utf-8', exclude_characters='\r\n\0\ufeff'), max_size=6)


@hypothesis.given(
  st.lists(_LINE, min_size=1, max_size=6),
  st.sampled_from(['utf-8', 'utf-8-sig', 'utf-16', 'utf-32']),
  st.sampled_from(['\n', '\r\n']),
  st.integers(4, 9),
)
def test_lines_do_not_depend_on_where_the_chunks_end(tmp_path, monkeypatch, texts, code, end, size):
  monkeypatch.setattr(lines, '_CHUNK_BYTES', size)
  (tmp_path / 'a').write_bytes(''.join(text + end for text in texts).encode(code))
  assert list(lines.Read(str(tmp_path / 'a'))) == texts


@hypothesis.given(st.lists(st.tuples(_LINE, _LINE | st.just('a\n"b"')), max_size=4))
def test_what_a_csv_writer_wrote_is_read_back(tmp_path, rows):
  found = Read(tmp_path, {'a.csv': Csv([('src', 'tgt'), *rows]).encode()})
  assert found == [row for row in rows if ''.join(row).strip()]


@hypothesis.given(
  st.sampled_from(['a.csv', 'a.tsv', 'a.jsonl', 'a.tfrecord']),
  st.lists(
    st.sampled_from([*(bytes([c]) for c in b'\t\r\n",;{}[]:\xff1'), b'src', b'tgt', b'"src"'])
  ),
)
def test_any_bytes_give_records_or_a_message(tmp_path, name, parts):
  try:
    assert all(len(values) == 2 for values in Read(tmp_path, {name: b''.join(parts)}))
  except errors.UserError as error:
    assert f'{name}:' in str(error)


@pytest.mark.parametrize(
  'contents, message',
  [
    ({'a.0': b'a\nb\nc\n', 'a.1': b'a\nb\n'}, r'a\.0:3: .*a\.0 has 3 lines and .*a\.1 has 2'),
    ({'a.0': b'a\n\nb\n', 'a.1': b'a\nb\n\n'}, r'a\.0:2: .*out of step'),
    ({'a.0': b'a\nb\nGr\xfc\n'}, r'a\.0:3: not valid UTF-8'),
    ({'a.0': 'a\nb\n'.encode('utf-16-le')}, r'a\.0:1: .*UTF-16 without'),
    ({'a.0': gzip.compress(b'a\n' * 99)[:-9]}, r'a\.0:\d+: the gzip data is damaged'),
    ({'a.0': b'PK\x03\x04'}, 'zip archive'),
    (
      {'a.tsv': b'src\ttarget\na\tb\n'},
      r"a\.tsv:1: there is no column 'tgt', only 'src', 'target'",
    ),
    ({'a.tsv': b'src\ttgt\na\tb\nc\n'}, r'a\.tsv:3: the row has 1 columns'),
    ({'a.csv': b'src,tgt\n"a\nb",c\nd,e,f\n'}, r'a\.csv:4: the row has 3 columns'),
    ({'a.csv': b'src,tgt\na,b\n"c,d\ne,f\n'}, r'a\.csv:3: not valid CSV'),
    ({'a.jsonl': b'\n{"src": "a"}\n'}, r"a\.jsonl:2: there is no column 'tgt'"),
    ({'a.jsonl': b'{"src": "a", "tgt": null}'}, r"a\.jsonl:1: 'tgt' has to be a text"),
    ({'a.jsonl': b'{"src": NaN, "tgt": "a"}'}, r"a\.jsonl:1: 'src' has .* not NaN"),
    ({'a.jsonl': b'{"src": -Infinity, "tgt": "a"}'}, 'not -Infinity'),
    ({'a.jsonl': b'{"src": "a", "tgt": true}'}, 'not true'),
    ({'a.jsonl': b'{"src": ["a", 1], "tgt": "a"}'}, 'not a list of other things'),
    ({'a.jsonl': b'{"src": "\\ud800", "tgt": ""}'}, r'a\.jsonl:1: .*surrogate'),
    ({'a.jsonl': b'[' * 100_000}, r'a\.jsonl:1: .*nested'),
  ],
)
def test_a_broken_file_is_named_with_its_line(tmp_path, contents, message):
  with pytest.raises(errors.UserError, match=message):
    Read(tmp_path, contents)


@pytest.mark.parametrize('compression', ['', 'GZIP', 'ZLIB'])
def test_a_tfrecord_file_that_is_cut_or_changed_anywhere_is_refused(tmp_path, compression):
  data = Examples(tmp_path, [{'src': b'a', 'tgt': b'b'}] * 2, compression)
  between = [] if compression else [len(data) // 2]
  for end in (x for x in range(1, len(data)) if x not in between):
    with pytest.raises(errors.UserError, match=r'a\.tfrecord:[123]: '):
      Read(tmp_path, {'a.tfrecord': data[:end]})
  with pytest.raises(errors.UserError, match=r'a\.tfrecord:[123]: the record is corrupt'):
    Read(tmp_path, {'a.tfrecord': data[:-6] + bytes([data[-6] ^ 1]) + data[-5:]})


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
  monkeypatch.setattr(lines, 'MAX_LINE_CHARACTERS', 10)
  with pytest.raises(errors.UserError, match=r'a:2: the line has more than 10'):
    Read(tmp_path, {'a': b'a\n' + b'b' * 11})


def test_patterns_find_shards_and_gzipped_files_in_a_folder_of_any_name(tmp_path):
  folder = tmp_path / 'data [v2]'
  folder.mkdir()
  names = ['a-00000-of-00002', 'a-00001-of-00002', 'b.csv.gz']
  for name in names:
    (folder / name).touch()
  paths = [f'{folder}/{name}' for name in names]
  assert patterns.Match('tsv:a@2,b.*', str(folder)) == ('tsv', paths)
  assert patterns.Match('b.csv', str(folder)) == ('csv', paths[2:])
  with pytest.raises(errors.UserError, match=r"no file .*B\.csv\. Did you mean 'b\.csv\.gz'"):
    patterns.Match('B.csv', str(folder))


def test_commas_in_names_do_not_split_a_pattern(tmp_path):
  (folder := tmp_path / 'a, b,c').mkdir()
  for name in ('x,y.txt', 'z.txt'):
    (folder / name).touch()
  paths = [f'{folder}/x,y.txt', f'{folder}/z.txt']
  assert patterns.Match('x,y.txt, z*', str(folder))[1] == paths
  assert patterns.Match(f'{folder}/x*,{folder}/z.txt', '')[1] == paths


def test_a_missing_shard_is_named(tmp_path):
  for number in (0, 2):
    (tmp_path / f'a-0000{number}-of-00003').touch()
  for pattern in ('a@3', 'a@*'):
    with pytest.raises(errors.UserError, match=r'2 of its 3 shards: .*a-00001-of-00003'):
      patterns.Match(pattern, str(tmp_path))
  assert len(patterns.Match('a-*', str(tmp_path))[1]) == 2


@pytest.mark.parametrize('length', [0x0178, 0x9C78, 0x088B1F])
def test_a_plain_tfrecord_file_that_starts_like_a_compressed_one_is_read(tmp_path, length):
  with tf.io.TFRecordWriter(path := str(tmp_path / 'a')) as writer:
    writer.write(bytes(length))
  assert list(tfrecords.Read(path)) == [bytes(length)]


def test_json_lines_hold_words_numbers_and_labels(tmp_path):
  data = b'{"src": ["a", "b"], "tgt": 1.10, "label": false}'
  assert Read(tmp_path, {'a.jsonl': data}, ('src', 'tgt', 'label')) == [('a b', '1.10', 'false')]


_CELL = st.text('a ,"\n', max_size=4).map('x{}'.format) | st.sampled_from(
  ['"a"', '\na', 'a\t\t\t\n']
)


@hypothesis.settings(max_examples=300)
@hypothesis.given(st.lists(st.tuples(_CELL, _CELL, _CELL), max_size=4), st.integers(1, 3))
def test_a_spreadsheets_tsv_is_read_back_with_the_line_of_each_row(tmp_path, rows, width):
  rows = [row[:width] for row in [('a', 'b', 'c'), *rows]]
  texts = [Csv([row], delimiter='\t') + '\n' for row in rows]  # With blank rows between.
  (tmp_path / 'a').write_text(''.join(texts))
  found = records.Files('tsv', [[f'{tmp_path}/a']], rows[0][:2]).Read()
  wanted = [(''.join(texts[:i]).count('\n') + 1, row[:2]) for i, row in enumerate(rows)]
  assert [(record.line, tuple(record.values)) for record in found] == wanted[1:]


def test_a_cell_of_many_lines_may_start_anywhere_in_a_tsv_file(tmp_path):
  for before in (0, 98, 200):
    rows = [('a', 'b')] * before + [('c', 'd\n' * 150), ('e', 'f')]
    assert Read(tmp_path, {'a.tsv': Csv([('src', 'tgt'), *rows], delimiter='\t').encode()}) == rows


@pytest.mark.parametrize(
  'text, rows',
  [
    ('"Hi.\tx\nBye."\ty', [('"Hi.', 'x'), ('Bye."', 'y')]),
    ('x\t"Hi.\ny\tBye."', [('x', '"Hi.'), ('y', 'Bye."')]),
    ('"Hi.\tHo."\n"a"\tb', [('"Hi.', 'Ho."'), ('"a"', 'b')]),
    ('"a\tb"\tc', [('a\tb', 'c')]),
    ('"Hi."\t"Ho."\na\tb', [('"Hi."', '"Ho."'), ('a', 'b')]),
    ('"Hi, you."\ta, b', [('"Hi, you."', 'a, b')]),
    ('"Hi, you."\ta b', [('Hi, you.', 'a b')]),
    ('"a ""b"""\t"c"', [('a "b"', 'c')]),
  ],
)
def test_quotes_in_a_tsv_file_are_text_unless_a_spreadsheet_put_them_there(tmp_path, text, rows):
  assert Read(tmp_path, {'a.tsv': f'src\ttgt\n{text}'.encode()}) == rows


@pytest.mark.parametrize('separator', ',;')
@pytest.mark.parametrize(
  'cells', [['Well, well, well', 'Yes, sir', 'a; "b"'], ['1,5 kg', 'two'], ['a'] * 100 + ['b, c,']]
)
def test_a_csv_file_of_one_column_keeps_its_commas(tmp_path, separator, cells):
  rows = list(zip(cells))
  assert Read(tmp_path, {'a.csv': Csv(rows, delimiter=separator).encode()}, [0]) == rows
  named = Csv([['text'], *rows], delimiter=separator).encode()
  assert Read(tmp_path, {'a.csv': named}, ['text']) == rows


def test_rows_with_more_cells_than_the_header_are_no_single_column(tmp_path):
  with pytest.raises(errors.UserError, match=r'a\.csv:2: the row has 2 columns'):
    Read(tmp_path, {'a.csv': b'text\n1,a\n2,b\n'}, ['text'])


def test_objects_come_whole_with_their_lines(tmp_path):
  row = {'messages': [{'role': 'user', 'content': '\U0001f600'}], 'score': 1.5}
  (path := tmp_path / 'a').write_text(f'\n{json.dumps(row)}\n')
  found = records.Files('jsonl', [[str(path)]], ())
  assert list(found.Objects()) == [(str(path), 2, row)]
  for text, problem in [('[1]', 'has to be an object'), ('{"a": ["\\ud800"]}', 'surrogate')]:
    path.write_text(text)
    with pytest.raises(errors.UserError, match=f'a:1: .*{problem}'):
      list(found.Objects())
