"""Lists and layouts, as they are found from a folder. No sound file is opened for that."""

import gzip
import pathlib
import tempfile

import hypothesis
from hypothesis import strategies as st
import pytest

from ciklo.core.audio import splits
from ciklo.core.base import errors
from tests.support import speech


def Make(folder, files):
  for name, content in files.items():
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
  return str(folder)


def Found(folder, split, *more, whole=False):
  return [(x.name, x.text) for x in splits.Splits(str(folder), *more).Read(split, whole)]


def All(folder, *more):
  return [Found(folder, split, *more) for split in splits.SPLITS]


def Each(files, words=('train', 'dev', 'test')):
  """Repeats files for each split, whose word takes the place of @."""
  return {k.replace('@', x): v.replace('@', x) for x in words for k, v in files.items()}


@pytest.mark.parametrize(
  'words, files, name, others',
  [
    (None, {'@.tsv': 'audio\ttext\n@.wav\t@\n'}, '@.wav', {'README.txt': '', 'info.json': '{\n}'}),
    (None, {'@.tsv': 'audio\ttext\n@.wav\t@\n'}, '@.wav', {'train_small.tsv': 'audio\ttext\na\tb'}),
    (None, {'@.tsv': '@.wav\t@\n'}, '@.wav', {}),
    (None, {'@.csv': 'Transcript;File Name\n@;w\\@.wav\n', 'w/@.wav': ''}, 'w/@.wav', {}),
    (
      None,
      {
        'cv/en/@.tsv': 'client_id\tpath\tsentence_id\tsentence\n1\t@.mp3\t2\t@\n',
        'cv/en/clips/@.mp3': '',
      },
      'cv/en/clips/@.mp3',
      {'cv/en/validated.tsv': 'path\tsentence\nx.mp3\tx', 'cv/en/clip_durations.tsv': 'clip\tms'},
    ),
    (
      ('train', 'val', 'test'),
      {'lists/an4_@_manifest.json': '{"audio_filepath": "w/@.wav", "text": "@"}', 'w/@.wav': ''},
      'w/@.wav',
      {},
    ),
    (None, {'@.jsonl': '{"audio": {"path": "./@.wav"}, "text": " @\\n"}'}, '@.wav', {}),
    (
      ('train', 'validation', 'test'),
      {'data/@/metadata.csv': 'file_name,transcription\na.wav,@\n'},
      'data/@/a.wav',
      {},
    ),
    (
      None,
      {},
      '@/a.wav',
      {'metadata.csv': 'file_name,text\ntest/a.wav,test\ntrain/a.wav,train\ndev/a.wav,dev\n'},
    ),
    (
      None,
      {},
      '@.wav',
      {'all.csv': 'path,text,split\ntest.wav,test,Test\ntrain.wav,train,train\ndev.wav,dev,val\n'},
    ),
    (
      None,
      {'Libri/@-clean/1/2/1-2.trans.txt': '1-2-0 @\n\n', 'Libri/@-clean/1/2/1-2-0.flac': ''},
      'Libri/@-clean/1/2/1-2-0.flac',
      {'Libri/SPEAKERS.TXT': ''},
    ),
    (
      ('Training', 'valid', 'TEST'),
      {'@/ann/a.WAV': '', '@/ann/a.TXT': '\ufeff@\r\n', '@/ann/._a.WAV': '', '@/ann/a.json': '{}'},
      '@/ann/a.WAV',
      {'speakers.csv': 'name,age\nann,3\n'},
    ),
  ],
)
def test_each_layout_is_found_from_its_folder(tmp_path, caplog, words, files, name, others):
  words = words or splits.SPLITS
  folder = Make(tmp_path, Each(files, words) | others)
  assert All(folder) == [[(name.replace('@', word), word)] for word in words]
  assert not caplog.records


def test_the_parts_of_a_split_are_joined(tmp_path):
  parts = 'train-clean-100', 'train-other-500', 'dev-clean', 'test-clean'
  Make(tmp_path, Each({'@.json': '{"audio": "@.wav", "text": "@"}'}, parts))
  assert [text for _, text in Found(tmp_path, 'train')] == list(parts[:2])


@hypothesis.given(
  st.lists(st.text('ab ,;"\'\t\n|ĉ犬', max_size=8), min_size=1, max_size=4),
  st.sampled_from(['.tsv', '.csv', '.jsonl']),
  st.sampled_from(['utf-8', 'utf-8-sig', 'utf-16']),
  st.sampled_from(['\n', '\r\n']),
)
def test_a_list_gives_back_its_texts_however_it_is_saved(texts, suffix, encoding, end):
  # In TSV, the lines of such a cell could be whole rows, and are then read as those.
  hypothesis.assume(suffix != '.tsv' or not any({'\t', '\n'} <= set(x) for x in texts))
  with tempfile.TemporaryDirectory() as folder:
    rows = [{'audio': f'{i}.wav', 'text': text} for i, text in enumerate(texts)]
    path = pathlib.Path(speech.WriteList(f'{folder}/test{suffix}', rows))
    path.write_bytes((path.read_text('utf-8') + '\n').replace('\n', end).encode(encoding))
    assert Found(folder, 'test') == [(x['audio'], ' '.join(x['text'].split())) for x in rows]


def test_quotes_in_common_voice_are_text(tmp_path):
  texts = ['"Stop, he said.', 'No" came back.', '"Yes."']
  Make(tmp_path, {'test.tsv': 'path\tsentence\n' + ''.join(f'a.mp3\t{x}\n' for x in texts)})
  assert [text for _, text in Found(tmp_path, 'test')] == texts


def test_a_pattern_and_columns_name_what_is_unusual(tmp_path):
  Make(tmp_path, {'test.gz': gzip.compress(b'said,clip\nhi,a.wav\n'), 'test.lst': '7,b.wav,ho\n'})
  assert Found(tmp_path, 'test', 'csv:{split}.gz', ['clip', 'said']) == [('a.wav', 'hi')]
  assert Found(tmp_path, 'test', 'csv:{split}.lst', [1, 2]) == [('b.wav', 'ho')]


def test_absolute_paths_within_the_folder_are_named_from_it(tmp_path):
  rows = [{'audio': f'{tmp_path}/a.wav', 'text': ''}, {'audio': '/test/b.wav', 'text': ''}]
  path = speech.WriteList(tmp_path / 'all.jsonl', rows)
  assert Found(path, 'dev', whole=True) == [('a.wav', ''), ('/test/b.wav', '')]


@pytest.mark.parametrize('count, held', [(3, 1), (25, 2), (200, 6)])
def test_data_without_splits_are_divided_whatever_their_order(tmp_path, monkeypatch, count, held):
  monkeypatch.setattr(splits, 'MOST_HELD_OUT', 6)
  rows = [{'audio': f'{i}.wav', 'text': str(i)} for i in range(count)]
  speech.WriteList(tmp_path / 'a/all.tsv', rows)
  Make(tmp_path / 'b', Each({'@.flac': '', '@.txt': '@'}, map(str, range(count))))
  listed, paired = ([sorted(x for _, x in own) for own in All(tmp_path / x)] for x in 'ab')
  assert listed == paired and list(map(len, listed)) == [count - 2 * held, held, held]
  assert len({text for own in listed for text in own}) == count


def test_only_the_split_that_is_lacking_is_held_out(tmp_path):
  speech.WriteList(tmp_path / 'train.csv', [{'path': f'{i}.wav', 'text': ''} for i in range(20)])
  speech.WriteList(tmp_path / 'test.csv', [{'path': 'a.wav', 'text': ''}])
  train, dev, test = All(tmp_path)
  assert (len(train), len(dev), len({*train, *dev}), test) == (18, 2, 20, [('a.wav', '')])
  assert "less 2 that are held out for 'dev'" in splits.Splits(str(tmp_path)).Describe('train')


def test_a_text_without_a_sound_file_is_named(tmp_path, caplog):
  Make(tmp_path, {'test/a.wav': '', 'test/a.txt': 'a', 'test/b.txt': 'b', 'test/c.txt': 'c'})
  assert Found(tmp_path, 'test') == [('test/a.wav', 'a')]
  assert 'test/b.txt has no sound file beside it, and is left out (2 in all)' in caplog.text


def test_a_link_back_up_is_not_followed(tmp_path):
  Make(tmp_path, {'test/a.wav': '', 'test/a.txt': 'a'})
  (tmp_path / 'test/up').symlink_to(tmp_path)
  assert Found(tmp_path, 'test') == [('test/a.wav', 'a')]


@pytest.mark.parametrize(
  'files, message',
  [
    ({'a.wav': ''}, 'holds no recordings with texts'),
    ({'train.tsv': 'audio\ttext\n'}, 'train.tsv lists no recordings'),
    ({'a.wav': '', 'a.txt': 'a'}, 'too few recordings'),
    ({'test.tsv': 'audio\ttext\na\tb'}, r"has no split 'train', only \['test'\]"),
    ({'train.tsv': 'audio\twords\na\tb'}, "train.tsv:1: .*for the text.*'words'.*input.columns"),
    ({'train.tsv': 'audio\ttext\na\tb\n\tc'}, 'train.tsv:3: the row names no sound file'),
    ({'train.tsv': 'audio\ttext\na\tb\nc'}, 'train.tsv:3: the row has 1 columns'),
    ({'train.json': '{"audio": "a", "text": null}'}, 'train.json:1: the text has to be a string'),
    ({'train.csv': 'audio,text,offset\na,b,-1'}, 'train.csv:2: the offset has to be a number'),
    ({'a.csv': 'audio,text\na,b', 'b.csv': 'audio,text\na,b'}, 'both a.csv and b.csv'),
    ({'train.csv': 'audio,text\na,b', 'train.tsv': 'audio\ttext\na\tb'}, 'both train.csv and'),
    ({'train.csv': 'audio,text\na,b\nc,d\ne,f', 'dev.csv': 'a,b\nc,d'}, 'dev.csv:1: there is no'),
    ({'train/m.csv': 'audio,text\na,b\nc,d\ne,f', 'dev/m.csv': 'audio,text\n,b'}, 'dev/m.csv:2'),
    ({'train/m.csv': 'audio,text\na,b\nc,d\ne,f', 'dev/m.csv': 'a,b\nc,d'}, 'dev/m.csv:1'),
  ],
)
def test_data_that_cannot_be_read_are_refused(tmp_path, files, message):
  with pytest.raises(errors.UserError, match=message):
    All(Make(tmp_path, files))
