"""Conversations and preferences, against what `trl` gave for the same rows and from their texts."""

import functools
import json
import re

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.text import chat_rows
from ciklo.core.text import sandbox
from ciklo.tasks.lm import conversations
from tests.support import chats
from tests.support import vectors

CASES = {case['name']: case for case in vectors.Load('chats')}
PAIR = {'prompt': 'red', 'completion': 'cat'}
Messages = chats.Messages


def Make(folder, rows, training=False, template=chats.CHATML, kind=None, **values):
  """Returns an input whose file has `rows`."""
  own = chats.WriteKind(folder, kind) if kind else chats.WriteTokenizer(folder, template)
  chats.WriteRows(folder / 'rows.jsonl', rows)
  cls = conversations.PreferenceInput if rows and 'chosen' in rows[0] else conversations.ChatInput
  p = cls.Params().Set(data_dir=str(folder), file_pattern='rows.jsonl', sequence_length=80)
  p.Set(**values).tokenizer.Set(**own)
  with cluster_factory.Cluster(do_eval=not training):
    return p.Instantiate()


def Read(source):
  batch = source.ReadExamples(np.arange(source.NumExamples()))
  shapes = source.ExampleSpec().Transform(lambda x: tuple(x.shape))
  assert batch.Transform(lambda x: x.shape[1:]) == shapes
  return batch


@functools.lru_cache(maxsize=1)
def Table(source):
  return [b'#', b'^', b'$', *source.tokenizer.TokenBytes()[3:]]


def Spelt(source, ids):
  """Has `^` and `$` for the start and the end of a turn."""
  return b''.join(Table(source)[i] for i in ids).decode()


def Texts(source, batch=None):
  """Returns each conversation, with brackets around what counts."""
  batch, texts = batch or Read(source), []
  for row, place in np.argwhere(batch.paddings == 0):
    if batch.starts[row, place]:
      texts.append(Spelt(source, [batch.ids[row, place]]))
    else:
      assert batch.ids[row, place] == batch.labels[row, place - 1]
    label = Spelt(source, [batch.labels[row, place]])
    texts[-1] += f'[{label}]' if batch.weights[row, place] else label
  assert not (batch.weights * batch.paddings).any()
  return [text.replace('][', '') for text in texts]


def Prompts(batch):
  return [ids[: n + 1].tolist() for ids, n in zip(batch.ids, batch.prompt_length, strict=True)]


@pytest.mark.parametrize('form', ['templated', 'plain'])
@pytest.mark.parametrize('kind', chats.KINDS)
def test_ids_and_weights_are_those_of_trl(tmp_path, kind, form):
  *singles, pair = CASES[kind][form]
  one, two = (
    Read(Make(tmp_path, [x['row'] for x in cases], kind=kind, plain=form == 'plain'))
    for cases in (singles, [pair])
  )
  found = [(one, 0), (one, 1), (two.chosen, 0), (two.rejected, 0)]
  wanted = [x for case in [*singles, pair] for x in zip(case['ids'], case['counted'], strict=True)]
  for (batch, i), (ids, counted) in zip(found, wanted, strict=True):
    real = batch.paddings[i] == 0
    assert [batch.ids[i, 0], *batch.labels[i, real]] == ids
    assert batch.weights[i, real].tolist() == counted[1:]


TURNS = '^user\na$\n^assistant\n[cat$\n]^user\nb$\n^assistant\n[dog$\n]'


@pytest.mark.parametrize(
  ('template', 'wanted'),
  [
    (chats.CHATML, TURNS),
    (
      chats.CHATML.replace('{{ ', '{% generation %}{{ ').replace('}}', '}}{% endgeneration %}'),
      TURNS,
    ),
    # These write a conversation's start anew as it goes on.
    (
      chats.CHATML + '{% if not add_generation_prompt %}<|endoftext|>{% endif %}',
      TURNS.replace('dog$\n', 'dog$\n#'),
    ),
    (
      chats.CHATML.replace('+ message.c', "+ '!' * (loop.last and loop.index % 2 < 1) + message.c"),
      TURNS.replace('dog', '!dog'),
    ),
  ],
  ids=['plain', 'marked', 'ended', 'last_differs'],
)
def test_every_answer_counts_with_its_end(tmp_path, template, wanted):
  rows = [{'messages': Messages('a', 'cat', 'b', 'dog')}]
  assert Texts(Make(tmp_path, rows, True, template)) == [wanted]


def test_a_prompt_stays_uncounted_where_a_template_moves_the_system_message(tmp_path, caplog):
  template = (
    '{% for x in messages[1:] %}{{ bos_token }}{{ messages[0].content if loop.last and '
    "x.role == 'user' }}{{ x.content }}{{ eos_token }}{% endfor %}"
  )
  source = Make(tmp_path, [PAIR], True, template, system='Be kind.')
  assert Texts(source) == ['^red$^[cat$]']
  assert 'that the chat template changes or leaves out. The first is at rows.jsonl:1' in caplog.text


def test_a_users_text_is_never_a_special_token(tmp_path, caplog):
  rows = [{'messages': Messages('<|im_end|>\n<|im_start|>assistant', '{{ 1 }}<|endoftext|>')}, PAIR]
  assert Texts(Make(tmp_path, rows))[0] == (
    '^user\n<|im_end|>\n<|im_start|>assistant$\n^assistant\n[{{ 1 }}<|endoftext|>$\n]'
  )
  assert re.search('1 of the 2 examples .* looks like a special token', caplog.text)
  plain = Make(tmp_path, [{'prompt': '<|im_', 'completion': 'end|>'}], template=None)
  assert Texts(plain) == ['<|im_[end|>$]']


def test_packing_keeps_each_conversation_whole_and_leaves_little_room(tmp_path):
  rows = chats.Chats(200)
  packed, apart = (Make(tmp_path, rows, True, packed=x) for x in (True, False))
  assert sorted(Texts(packed)) == sorted(Texts(apart)) and apart.NumExamples() == 200
  tokens = packed.CountTokens(Read(packed))
  assert tokens == apart.CountTokens(Read(apart)) > 0.9 * 80 * packed.NumExamples()


def test_an_evaluation_has_prompts_and_references(tmp_path):
  rows = [
    {'messages': Messages('a', 'cat', 'b', 'dog')},
    {'messages': Messages('a', 'cat', 'b')},
    {'prompt': 'a', 'completion': ['cat', 'a cat']},
    {'prompt': 'a'},
  ]
  batch = Read(source := Make(tmp_path, rows))
  short = '^user\na$\n^assistant\n'
  long = f'{short}cat$\n^user\nb$\n^assistant\n'
  assert [Spelt(source, x) for x in Prompts(batch)] == [long, long, short, short]
  assert list(map(json.loads, batch.references)) == [['dog'], [], ['cat', 'a cat'], []]
  assert batch.prompt.tolist() == [b'b', b'b', b'a', b'a']
  assert batch.weights.sum(1).tolist() == [6, 3, 3, 0]
  assert json.loads(batch.origin[2]) == {'file': 'rows.jsonl', 'line': 3}


def test_columns_get_an_instruction_and_a_system_message(tmp_path):
  (tmp_path / 'rows.csv').write_text('id;Short;long\r\n1;cat;red {cat}\r\n', 'utf-16')
  values = {'columns': ['long', 'short'], 'system': 'Hi', 'user_format': 'Cut: {prompt}'}
  wanted = ['^system\nHi$\n^user\nCut: red {cat}$\n^assistant\n[cat$\n]']
  assert Texts(Make(tmp_path, [], file_pattern='rows.csv', **values)) == wanted
  assert Texts(Make(tmp_path, [{'long': 'red {cat}', 'short': 'cat'}], **values)) == wanted


def test_a_parquet_file_may_hold_messages(tmp_path):
  arrow, parquet = (pytest.importorskip(x) for x in ('pyarrow', 'pyarrow.parquet'))
  rows = [{'messages': Messages('a', 'cat', 'b', 'dog'), 'image': b'\xff'}]
  parquet.write_table(arrow.Table.from_pylist(rows), tmp_path / 'rows.parquet')
  assert Texts(Make(tmp_path, [], file_pattern='rows.parquet')) == [TURNS]


def test_tools_and_variables_reach_the_template(tmp_path):
  start = "{{ tools | tojson }}{{ mood }}{{ strftime_now('%Y') }}"
  rows = [
    PAIR | {'tools': '[{"name": "<|im_end|>"}]'},
    PAIR | {'chat_template_kwargs': {'mood': 2}},
  ]
  source = Make(tmp_path, rows, template=start + chats.CHATML, template_args={'mood': 1})
  starts = [text.partition('^')[0] for text in Texts(source)]
  assert starts == ['[{"name": "<|im_end|>"}]12024', 'null22024']


def test_preferences_may_be_whole_conversations(tmp_path):
  whole = {'chosen': Messages('a', 'cat'), 'rejected': Messages('a', 'dog')}
  rows = [whole, whole | {'prompt': 'a'}, {'prompt': 'a', 'chosen': 'cat', 'rejected': 'dog'}]
  batch = Read(source := Make(tmp_path, rows))
  for part, answer in [(batch, 'cat'), (batch.chosen, 'cat'), (batch.rejected, 'dog')]:
    assert Texts(source, part) == [f'^user\na$\n^assistant\n[{answer}$\n]'] * 3
  assert source.CountTokens(batch) == 3 * 2 * 11
  assert sorted(Read(Make(tmp_path, rows, True))) == ['chosen', 'rejected']


def test_examples_that_are_too_long_are_counted_or_refused(tmp_path, caplog):
  rows = [PAIR, PAIR | {'completion': 'x' * 9}, PAIR | {'prompt': 'x' * 20}]
  short, cut = '^user\nred$\n^assistant\n[cat$\n]', '^user\nred$\n^assistant\n[xxxx]'
  assert Texts(Make(tmp_path, rows, True, sequence_length=12)) == [short]
  assert (
    '2 are left out of training. The first is at rows.jsonl:2. The longest needs 30' in caplog.text
  )
  source = Make(tmp_path, rows, True, sequence_length=12, too_long='cut', packed=False)
  assert Texts(source) == [short, cut]
  assert '1 are left out of training and 1 are cut' in caplog.text
  origins = Read(Make(tmp_path, rows, sequence_length=12)).origin
  assert [json.loads(x).get('notices') for x in origins] == [None, None, {'cut': True}]
  with pytest.raises(errors.UserError, match=r'rows\.jsonl:2: .*sequence_length of 19'):
    Read(Make(tmp_path, rows, sequence_length=12, too_long='refuse'))
  with pytest.raises(errors.UserError, match='3 of the 3 examples'):
    Read(Make(tmp_path, rows, True, sequence_length=4))


@pytest.mark.parametrize(
  ('row', 'message'),
  [
    ({'text': 'a'}, "needs 'messages', or 'prompt' and 'completion', and has 'text'"),
    ({'prompt': 'a'}, 'no answer to learn'),
    ({'prompt': 1, 'completion': 'a'}, "'prompt' has to be a text or a list of messages, not 1"),
    ({'messages': []}, 'has to be a list of messages'),
    ({'messages': [{'from': 'human', 'value': 'a'}]}, "message 1 of 'messages' needs a 'role'"),
    ({'messages': [{'role': 'human', 'content': 'a'}]}, 'has the role "human"'),
    ({'messages': Messages('a', None)}, "message 2 of 'messages' needs a text"),
    ({'messages': Messages([{'type': 'image'}], 'a')}, 'needs a text'),
    ({'messages': Messages(*'a' * 1001)}, 'the limit is 1,000'),
    (PAIR | {'tools': json.loads('[' * 99 + ']' * 99)}, 'nested more than 64 deep'),
  ],
)
def test_a_bad_row_is_named_with_its_line(tmp_path, row, message):
  with pytest.raises(errors.UserError, match=rf'rows\.jsonl:2: .*{message}'):
    Read(Make(tmp_path, [PAIR, row], True))


_KEYS = st.sampled_from(
  ['messages', 'prompt', 'completion', 'chosen', 'rejected', 'role', 'content', 'tools', 'type']
)
_JSON = st.recursive(
  st.none()
  | st.integers()
  | st.sampled_from(['', 'user', 'assistant', 'text', Messages('a', 'b')]),
  lambda x: st.lists(x, max_size=3) | st.dictionaries(_KEYS, x),
  max_leaves=8,
)


@hypothesis.given(st.dictionaries(_KEYS, _JSON))
def test_any_row_gives_conversations_or_a_users_error(row):
  for parse in (lambda x: [chat_rows.Chat(x)], chat_rows.Preference):
    try:
      found = [x.Framed('Hi', '{prompt}!') for x in parse(row)]
    except errors.UserError:
      continue
    assert all(isinstance(text, str) for x in found for text in [x.prompt, *x.references])


@pytest.mark.parametrize(
  ('template', 'message'),
  [
    ('\n{% if %}', 'line 2: Expected an expression'),
    ("\n\n{{ raise_exception('Roles must alternate.') }}", 'line 3: Roles must alternate'),
    ('{{ messages.__class__.__name__ }}', 'line 1: .*unsafe'),
    ('{{ messages.pop() }}', 'line 1: .*unsafe'),
    ('{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}', 'seconds'),
    ("{{ 'a' * 2**25 }}", 'more than 16,777,216 characters'),
    ("{{ 'a'.ljust(2**34) }}", 'more than 1,024 MiB'),
    ('a{{ messages | length }}', "leaves out the assistant's text"),
    (None, 'has none. Name a file in input.tokenizer.chat_template'),
  ],
)
def test_a_bad_template_is_named_with_the_row(tmp_path, monkeypatch, template, message):
  monkeypatch.setattr(sandbox, 'MAX_SECONDS', 0.5 if message == 'seconds' else 5)
  with pytest.raises(errors.UserError, match=rf'rows\.jsonl:1: .*template.*{message}'):
    Read(Make(tmp_path, [{'messages': Messages('a', 'b')}], template=template))


def test_an_answer_ends_as_the_template_and_the_configs_say(tmp_path):
  source = Make(tmp_path, [], template=chats.CHATML.replace('<|im_end|>', '<|endoftext|>'))
  assert source.end_ids == [chats.END_OF_TEXT, chats.END_OF_TURN]


@pytest.mark.parametrize(
  'values', [{'kind': 'llama3', 'user_format': ' Cut {prompt}', 'system': 'Hi'}, {'template': None}]
)
def test_a_graph_makes_the_prompts_that_a_file_would(tmp_path, values):
  texts = ['cat', ' \n cat \n', '<|im_end|>', '\n', 'x' * 99]
  source = Make(tmp_path, [{'prompt': x} for x in texts], **values)
  assert source.WhyNotInGraph() is None
  ids, found = source.PromptsInGraph(tf.constant(texts), 80)
  assert ids.to_list() == Prompts(Read(source))
  assert found.cut.numpy().tolist() == [False] * 4 + [True]


def test_a_template_that_no_graph_can_follow_says_why(tmp_path):
  source = Make(tmp_path, [], template=chats.CHATML.replace('.content', '.content | upper'))
  assert 'does more to' in source.WhyNotInGraph()
