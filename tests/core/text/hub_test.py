"""The tokenizers of pretrained models, against what `transformers` gave for the same files."""

import json
import shutil

import hypothesis
from hypothesis import strategies as st
import pytest
import tensorflow as tf

from ciklo.core import tokenizers
from ciklo.core.base import errors
from ciklo.core.text import hub
from tests.support import chats
from tests.support import vectors

CASES = {case['name']: case for case in vectors.Load('chats')}
PARTS = [*"a1 \n\r\t.'犬é²\u00a0\u2028\x85\x1c", '  ', "'S", "'ll", '1234', ' cat', '<|im_end|>']


def Prepared(values, logdir='', **more):
  own = hub.HubTokenizer.Params().Set(**values, **more).Instantiate()
  own.Prepare(str(logdir), list)
  return own


@pytest.mark.parametrize('kind', chats.KINDS)
def test_ids_and_texts_are_those_of_transformers(tmp_path, kind):
  values, case = chats.WriteKind(tmp_path, kind), CASES[kind]
  own = Prepared(values)
  assert own.Encode(case['texts']) == case['ids']
  assert Prepared(values, split_special_tokens=True).Encode(case['texts']) == case['split_ids']
  assert [own.EncodeQuoted(own.Quote(x)) for x in case['texts']] == case['split_ids']
  assert [own.Decode([*ids, chats.VOCAB_SIZE - 1]) for ids in case['ids']] == case['decoded']
  assert (own.start_ids, own.adds_sos) == (case['start_ids'], bool(case['start_ids']))
  spelt = own.TokenBytes()
  assert len(spelt) == chats.VOCAB_SIZE and spelt[-1] == b''
  for ids, text in zip(case['ids'], case['decoded'], strict=True):
    assert b''.join(spelt[i] for i in ids).decode() in (text, f' {text}')


def test_the_file_alone_can_decide_how_text_is_cut(tmp_path):
  own = Prepared(chats.WriteKind(tmp_path, 'smollm2'), follows_class=False)
  assert own.Encode(CASES['digits']['texts']) == CASES['digits']['ids'] != CASES['smollm2']['ids']


@pytest.mark.parametrize(('kind', 'split'), [('digits', False), ('llama3', True)])
def test_a_graph_gives_the_ids_of_the_library(tmp_path, kind, split):
  own = Prepared(chats.WriteKind(tmp_path, kind), split_special_tokens=split)
  assert own.WhyNotInGraph() is None
  encode = tf.function(own.EncodeInGraph, [tf.TensorSpec([None], tf.string)], autograph=False)

  @hypothesis.given(st.lists(st.lists(st.sampled_from(PARTS)).map(''.join), min_size=1))
  @hypothesis.example(CASES[kind]['texts'])
  def Check(texts):
    assert encode(texts).to_list() == own.Encode(texts)

  Check()


@pytest.mark.parametrize(('kind', 'reason'), [('qwen2', 'by NFC'), ('mistral', 'on bytes')])
def test_a_tokenizer_that_no_graph_can_follow_says_why(tmp_path, kind, reason):
  own = Prepared(chats.WriteKind(tmp_path, kind))
  assert reason in own.WhyNotInGraph()
  with pytest.raises(errors.UserError, match=reason):
    own.EncodeInGraph(tf.constant(['a']))


@pytest.mark.parametrize(
  'config',
  [
    {'add_prefix_space': True},
    {'split_special_tokens': True},
    {'auto_map': {'AutoTokenizer': ['own.Tokenizer', None]}},
    {'tokenizer_class': 'CodeLlamaTokenizer'},
    {'pad_token': '[PAD]'},
    {'eos_token': 7},
    {'added_tokens_decoder': {'5': {'content': '<|im_end|>'}}},
  ],
)
def test_a_setting_that_is_not_followed_is_refused_by_name(tmp_path, config):
  values = chats.WriteTokenizer(tmp_path, config=config)
  (tmp_path / 'config.json').write_text(json.dumps({'model_type': 'llama'}))
  with pytest.raises(errors.UserError, match=rf'tokenizer_config\.json has .*{next(iter(config))}'):
    Prepared(values)


def test_a_run_keeps_all_that_it_needs_of_the_model(tmp_path):
  model, template = tmp_path / 'model', tmp_path / 'own.jinja'
  values, case = chats.WriteKind(model, 'llama2'), CASES['llama2']
  template.write_bytes('é\r\n'.encode('utf-16'))
  wanted = {x.name: x.read_bytes() for x in model.iterdir() if x.name != 'config.json'}
  Prepared(values, tmp_path / 'run', chat_template=str(template))
  template.write_text('another')
  with pytest.raises(errors.UserError, match='not the chat template that the run began with'):
    Prepared(values, tmp_path / 'run', chat_template=str(template))
  shutil.rmtree(model)
  template.unlink()
  own = Prepared(values, (tmp_path / 'run').rename(tmp_path / 'moved'), chat_template=str(template))
  assert own.Encode(case['texts']) == case['ids']
  assert own.Files() == wanted | {'chat_template.jinja': 'é\n'.encode()}


@pytest.mark.parametrize(
  'cls',
  ['AsciiTokenizer', 'CharTokenizer', 'WordTokenizer', 'WpmTokenizer', 'SentencePieceTokenizer'],
)
def test_the_bytes_of_any_tokenizers_ids_add_up_to_their_text(cls):
  own = getattr(tokenizers, cls).Params().Set(vocab_size=80).Instantiate()
  own.Prepare('', lambda: ['the cat, the dog', 'a catalog of z', 'xz'])
  spelt, [ids] = own.TokenBytes(), own.Encode(['the cat, xz dog z'])
  assert b''.join(spelt[i] for i in [*ids, own.eos_id]).lstrip() == b'the cat, xz dog z'
