"""A tiny tokenizer with a chat template, and tiny conversations."""

import json
import random

import pytest

SPECIAL = ['<|endoftext|>', '<|im_start|>', '<|im_end|>']
END_OF_TEXT, START_OF_TURN, END_OF_TURN = range(3)
VOCAB_SIZE = 288  # A model's size; the tokenizer has a few entries fewer.
WORDS = ['red', 'blue', 'cat', 'dog']
CHATML = (
  '{% for message in messages %}'
  "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
  '{% endfor %}'
  "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
BYTES = {'type': 'ByteLevel', 'add_prefix_space': False, 'trim_offsets': True, 'use_regex': True}


def TokenizerJson(**parts):
  """Returns a byte-level tokenizer in which the roles and `WORDS` are one token each."""
  pytest.importorskip('tokenizers', reason='needs the extra `hub`')
  shown = [*range(33, 127), *range(161, 173), *range(174, 256), *range(256, 324)]
  entries, merges = [*SPECIAL, *map(chr, shown)], []
  for word in ['assistant', 'user', *WORDS, 'ĠĠ', 'Ġa', '12']:
    for end in range(2, len(word) + 1):
      entries.append(word[:end])
      merges.append([word[: end - 1], word[end - 1]])
  flags = dict.fromkeys(['single_word', 'lstrip', 'rstrip', 'normalized'], False)
  added = [{'id': i, 'content': x, 'special': True, **flags} for i, x in enumerate(SPECIAL)]
  model = {'type': 'BPE', 'vocab': {x: i for i, x in enumerate(entries)}, 'merges': merges}
  usual = {'normalizer': None, 'pre_tokenizer': BYTES, 'post_processor': None, 'decoder': BYTES}
  return {'version': '1.0', 'added_tokens': added, 'model': model, **usual, **parts}


def WriteTokenizer(folder, template=CHATML, config=None, **parts):
  """Writes a model's tokenizer files. Returns the values of a `HubTokenizer`'s params."""
  folder.mkdir(parents=True, exist_ok=True)
  settings = {
    'tokenizer_class': 'PreTrainedTokenizerFast',
    'bos_token': SPECIAL[START_OF_TURN],
    'eos_token': SPECIAL[END_OF_TURN],
    **({'chat_template': template} if template else {}),
    **(config or {}),
  }
  (folder / 'tokenizer.json').write_text(json.dumps(TokenizerJson(**parts)))
  (folder / 'tokenizer_config.json').write_text(json.dumps(settings))
  (folder / 'generation_config.json').write_text(json.dumps({'eos_token_id': END_OF_TURN}))
  ids = {'target_sos_id': START_OF_TURN, 'target_eos_id': END_OF_TURN}
  return {'pretrained': str(folder), 'vocab_size': VOCAB_SIZE, **ids}


def Messages(*texts):
  """Returns the user's and the assistant's messages, by turns."""
  return [{'role': ('user', 'assistant')[i % 2], 'content': x} for i, x in enumerate(texts)]


def Chats(count, seed=0):
  """Returns rows in both forms. The answer is the prompt's last word; none has over 20 tokens."""
  rng, rows = random.Random(seed), []
  for i in range(count):
    words = rng.choices(WORDS, k=rng.randint(1, 3))
    prompt, answer = ' '.join(words), words[-1]
    pair = {'prompt': prompt, 'completion': answer}
    rows.append({'messages': Messages(prompt, answer)} if i % 2 else pair)
  return rows


def Preferences(count, seed=0):
  """Returns rows in which 'cat' is the chosen answer and 'dog' the rejected one."""
  rng = random.Random(seed)
  prompts = (' '.join(rng.choices(WORDS, k=rng.randint(1, 3))) for _ in range(count))
  return [{'prompt': x, 'chosen': 'cat', 'rejected': 'dog'} for x in prompts]


def WriteRows(path, rows):
  path.write_text(''.join(json.dumps(row) + '\n' for row in rows))


def WriteSplits(folder, make=Chats, count=64):
  """Writes train.jsonl with `count` rows, and dev.jsonl and test.jsonl with 8 each."""
  for seed, (split, size) in enumerate({'train': count, 'dev': 8, 'test': 8}.items()):
    WriteRows(folder / f'{split}.jsonl', make(size, seed))
