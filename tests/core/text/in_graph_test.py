"""Each tokenizer does in a graph what it does on the host."""

import functools
import io
import json

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import sentencepiece
import tensorflow as tf

from ciklo.core import tokenizers
from ciklo.core.text import hub
from tests.support import classes
from tests.support import samples

CORPUS = ["the red cats aren't there", 'réd cat, 12 dogs: $\\ 犬!', 'a  b\nc', 'Then the Cat 한']
CORPUS += ['नई (योजना)-बनी। 1\u00a0000 <s>', 'می\u200cروم 犬\uff0c猫']
PARTS = [
  *' '.join(CORPUS).split(),
  *' \t\n\u00a0\u3000\u200bé犬猫😀ﬁ²Ñ_#',
  ' ',
  ' ',
  'e\u0301',
  "'s",
  '<s>',
  *[
    '\uff76\uff9e',
    'e\u0302\u0323',
    '\u1112\u1161\u11ab',
    '\0',
    '\ufeff',
    '\u2581',
    '++',
    '\U00011f04',
  ],
]
PART = st.sampled_from(PARTS) | st.sampled_from(PARTS[::-1]) | st.characters(codec='utf-8')
TEXTS = st.lists(st.lists(PART, max_size=8).map(''.join), min_size=1, max_size=3)


def SentencePiece(folder, **options):
  sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter(CORPUS),
    model_writer=(model := io.BytesIO()),
    vocab_size=360,
    hard_vocab_limit=False,
    minloglevel=2,
    **options,
  )
  (folder / 'model').write_bytes(model.getvalue())
  return tokenizers.SentencePieceTokenizer.Params().Set(spm_model=str(folder / 'model'))


def Listed(folder, cls):
  (folder / 'vocab.txt').write_text('\n'.join(samples.BERT['vocabulary']) + '\n')
  ids = {'target_unk_id': 100, 'target_sos_id': 101, 'target_eos_id': 102}
  return cls.Params().Set(vocab_filepath=str(folder / 'vocab.txt'), **ids)


def BytePairs(folder):
  pytest.importorskip('tokenizers', reason='needs the extra `hub`')
  (folder / 'tokenizer.json').write_text(json.dumps(samples.BytePairConfig()))
  return hub.HubTokenizer.Params().Set(pretrained=str(folder), target_sos_id=0, target_eos_id=0)


KINDS = {
  'characters': lambda _: tokenizers.CharTokenizer.Params(),
  'words': lambda _: tokenizers.WordTokenizer.Params(),
  'punctuated': lambda _: tokenizers.PunctuatedTokenizer.Params(),
  'ascii': lambda _: tokenizers.AsciiTokenizer.Params(),
  'wpm': lambda _: tokenizers.WpmTokenizer.Params(),
  'wpm_of_bert': functools.partial(Listed, cls=tokenizers.WpmTokenizer),
  'bert': functools.partial(Listed, cls=tokenizers.BertTokenizer),
  'pieces': lambda _: tokenizers.SentencePieceTokenizer.Params(),
  'bpe': functools.partial(SentencePiece, model_type='bpe'),
  'unigram': functools.partial(SentencePiece, byte_fallback=True, user_defined_symbols=['#_']),
  'byte_pairs': BytePairs,
}


def test_every_tokenizer_of_text_has_a_kind(tmp_path):
  tested = {make(tmp_path).cls for make in KINDS.values()}
  assert classes.Missing(classes.Below(tokenizers.BaseTokenizer), tested) == [
    'IdTokenizer',
    'Numerals',
    'WhisperTokenizer',  # `tests/tasks/asr/whisper_test.py` has it.
  ]


@pytest.mark.parametrize('kind', KINDS)
def test_ids_and_texts_are_those_of_the_host(tmp_path, kind):
  own = KINDS[kind](tmp_path).Set(vocab_size=360).Instantiate()
  own.Prepare('', lambda: CORPUS)

  @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
  def RoundTrip(texts):
    ids = own.EncodeInGraph(texts)
    result = [ids, own.DecodeInGraph(ids.to_tensor(), ids.row_lengths())]
    if hasattr(own, 'Spell'):  # Copies every token but each third.
      places = tf.zeros_like(ids.to_tensor()) + tf.range(tf.shape(ids.to_tensor())[1])
      places = tf.where(places % 3 > 1, -1, places)
      result.append(own.SpellInGraph(ids.to_tensor(), ids.row_lengths(), places, texts))
    return result

  @hypothesis.given(TEXTS)
  @hypothesis.example([''])
  @hypothesis.example(['a' * 120, ' ', *CORPUS, ''.join(PARTS)])
  def Check(texts):
    wanted, (ids, decoded, *spelt) = own.Encode(texts), RoundTrip(texts)
    assert ids.to_list() == list(map(list, wanted))
    assert [x.decode() for x in decoded.numpy()] == list(map(own.Decode, wanted))
    for row, text, found in zip(wanted, texts, np.ravel(spelt), strict=False):
      assert found.decode() == own.Spell(
        row, [-1 if i % 3 > 1 else i for i in range(len(row))], text
      )

  Check()
  # A model can write any ids, such as a part of a character's bytes.
  ids = np.random.RandomState(0).randint(360, size=[200, 6]).astype(np.int32)
  decoded = own.DecodeInGraph(tf.constant(ids), tf.fill([200], 6)).numpy()
  assert [x.decode() for x in decoded] == list(map(own.Decode, ids))
