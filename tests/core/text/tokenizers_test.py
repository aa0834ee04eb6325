import hypothesis
from hypothesis import strategies as st
import pytest

from ciklo.core import errors
from ciklo.core import tokenizers
from tests.support import texts

SENTENCES = [text for pair in texts.Pairs(50) for text in pair]
LEARNED = [
  tokenizers.CharTokenizer,
  tokenizers.WordTokenizer,
  tokenizers.WpmTokenizer,
  tokenizers.SentencePieceTokenizer,
]


def Prepared(cls, logdir='', sentences=SENTENCES, **fields):
  tokenizer = cls.Params().Set(**{'vocab_size': 60, **fields}).Instantiate()
  tokenizer.Prepare(str(logdir), lambda: iter(sentences))
  return tokenizer


@pytest.mark.parametrize('cls', LEARNED)
def test_a_vocabulary_is_learned_once_and_gives_the_text_back(cls, tmp_path):
  first = Prepared(cls, tmp_path)
  assert Prepared(cls).vocabulary == first.vocabulary
  later = Prepared(cls, tmp_path, sentences=['other words'])
  for text, ids in zip(SENTENCES, first.Encode(SENTENCES), strict=True):
    assert later.Decode([first.sos_id, *ids, first.eos_id]) == text
  unknown, look_alikes = first.Encode(['☃', '<s> </s>'])
  assert first.unk_id in unknown and not {first.sos_id, first.eos_id} & set(look_alikes)
  with pytest.raises(errors.UserError, match='holds another vocabulary'):
    Prepared(cls, tmp_path, vocab_size=61)


@hypothesis.given(st.text(st.characters(codec='utf-8'), min_size=1, max_size=20))
def test_any_characters_survive_the_vocabulary_file(text):
  tokenizer = Prepared(tokenizers.CharTokenizer, sentences=[text])
  assert tokenizer.Decode([*tokenizer.Encode([text])[0], 59]) == text


def test_the_rarest_words_become_unknown(caplog):
  tokenizer = Prepared(tokenizers.WordTokenizer, sentences=['c b a b c c <unk>'], vocab_size=5)
  assert tokenizer.Encode(['a b c <unk>']) == [[0, 4, 3, 0]] and 'the 1 rarest' in caplog.text


@pytest.mark.parametrize(
  'entries, text, pieces',
  [
    ('▁ a b c \ufeff bc ▁a ab ▁ab', 'abc ab d', '▁a bc ▁ab ▁ <unk>'),
    ('a ab ##b ##c ##bc ,', 'abc,abbc ad', 'ab ##c , ab ##bc <unk>'),
  ],
)
def test_both_kinds_of_word_piece_list(tmp_path, entries, text, pieces):
  entries = ['<unk>', '<s>', '</s>', *entries.split()]
  (tmp_path / 'list').write_bytes(''.join(f'{x}\t0.5\r\n' for x in entries).encode('utf-16'))
  tokenizer = Prepared(tokenizers.WpmTokenizer, vocab_filepath=str(tmp_path / 'list'))
  assert [entries[i] for i in tokenizer.Encode([text])[0]] == pieces.split()


def test_a_given_vocabulary_is_kept_and_may_go_but_not_change(tmp_path):
  path = tmp_path / 'own.model'
  path.write_bytes(Prepared(tokenizers.SentencePieceTokenizer).vocabulary)

  def Given(logdir='run', **fields):
    return Prepared(
      tokenizers.SentencePieceTokenizer, tmp_path / logdir, [], spm_model=str(path), **fields
    )

  ids = Given().Encode(SENTENCES)
  with pytest.raises(errors.UserError, match='vocab_size is 10; it has to be at least the 60'):
    Given('small', vocab_size=10)
  path.write_text('something else')
  with pytest.raises(errors.UserError, match='holds another vocabulary'):
    Given()
  with pytest.raises(errors.UserError, match='is no SentencePiece model'):
    Given('new')
  path.unlink()
  assert Given().Encode(SENTENCES) == ids


def test_too_small_a_vocabulary_for_the_characters_is_explained():
  with pytest.raises(errors.UserError, match=r'vocab_size is 8; it has to be above \d+'):
    Prepared(tokenizers.SentencePieceTokenizer, vocab_size=8)
