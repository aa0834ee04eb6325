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
KINDS = ['smollm2', 'digits', 'llama3', 'qwen2', 'llama2', 'llama2_legacy', 'mistral']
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
  added = [_Added(i, x) for i, x in enumerate(SPECIAL)]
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


def _Pieces():
  """Returns the parts of a tokenizer that was converted from SentencePiece, as Llama 2's was."""
  entries = ['<unk>', '<s>', '</s>', *(f'<0x{b:02X}>' for b in range(256)), *'▁acdot']
  merges = [['▁', 'c'], ['▁c', 'a'], ['▁ca', 't'], ['d', 'o'], ['▁', '▁']]
  entries += map(''.join, merges)
  model = {'type': 'BPE', 'vocab': {x: i for i, x in enumerate(entries)}, 'merges': merges}
  spaces = {'type': 'Replace', 'pattern': {'String': ' '}, 'content': '▁'}
  steps = [{'type': 'Replace', 'pattern': {'String': '▁'}, 'content': ' '}]
  steps += [{'type': 'ByteFallback'}, {'type': 'Fuse'}]
  steps += [{'type': 'Strip', 'content': ' ', 'start': 1, 'stop': 0}]
  normalizers = [{'type': 'Prepend', 'prepend': '▁'}, spaces]
  return {
    'added_tokens': [_Added(i, x) for i, x in enumerate(entries[:3])],
    'model': model | {'byte_fallback': True, 'fuse_unk': True, 'unk_token': '<unk>'},
    'normalizer': {'type': 'Sequence', 'normalizers': normalizers},
    'pre_tokenizer': None,
    'post_processor': _Starting('<s>'),
    'decoder': {'type': 'Sequence', 'decoders': steps},
  }


def _Added(number, content, special=True):
  flags = dict.fromkeys(['single_word', 'lstrip', 'rstrip', 'normalized'], False)
  return {'id': number, 'content': content, 'special': special, **flags}


def _Starting(token):
  single = [{'SpecialToken': {'id': token, 'type_id': 0}}, {'Sequence': {'id': 'A', 'type_id': 0}}]
  pair = [*single, {'Sequence': {'id': 'B', 'type_id': 0}}]
  named = {token: {'id': token, 'ids': [1], 'tokens': [token]}}
  return {'type': 'TemplateProcessing', 'single': single, 'pair': pair, 'special_tokens': named}


def _Steps(first, use_regex):
  return {'type': 'Sequence', 'pretokenizers': [first, BYTES | {'use_regex': use_regex}]}


def _Words(number):
  pattern = (
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{number}"
    r'| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+'
  )
  split = {'type': 'Split', 'pattern': {'Regex': pattern}, 'behavior': 'Isolated', 'invert': False}
  return _Steps(split, False)


def WriteKind(folder, kind):
  """Is `WriteTokenizer` for one of `KINDS`, each laid out as the model of that name."""
  model_type, template, config, parts = 'llama', CHATML, {}, {}
  usual = TokenizerJson()
  size = len(usual['model']['vocab'])
  if kind == 'smollm2':
    config = {'tokenizer_class': 'GPT2Tokenizer', 'add_prefix_space': False}
  if kind in ('smollm2', 'digits'):
    parts = {'pre_tokenizer': _Steps({'type': 'Digits', 'individual_digits': True}, True)}
  if kind == 'llama3':
    model = usual['model'] | {'ignore_merges': True}
    model['vocab'] = model['vocab'] | {'Ġcat': size}
    template = '{{ bos_token }}' + CHATML.replace('message.content', 'message.content | trim')
    parts = {'model': model, 'pre_tokenizer': _Words(r'\p{N}{1,3}')}
    parts['post_processor'] = _Starting(SPECIAL[1])
  if kind == 'qwen2':
    model_type, tag = kind, _Added(size, '<think>', special=False)
    config = {'tokenizer_class': 'Qwen2Tokenizer', 'added_tokens_decoder': {size: tag}}
    config['added_tokens_decoder'] |= dict(enumerate(usual['added_tokens']))
    parts = {'normalizer': {'type': 'NFC'}, 'pre_tokenizer': _Words(r'\p{N}')}
  if kind in ('llama2', 'llama2_legacy', 'mistral'):
    config = {'tokenizer_class': 'LlamaTokenizer', 'bos_token': '<s>', 'eos_token': '</s>'}
    config |= {'add_bos_token': True, 'legacy': kind != 'llama2'}
    model_type, parts = 'mistral' if kind == 'mistral' else 'llama', _Pieces()
    template = (
      "{% for x in messages %}{% if x.role == 'user' %}{{ bos_token }}[{{ x.content.strip() }}]"
      '{% else %} {{ x.content }}{{ eos_token }}{% endif %}{% endfor %}'
    )
  values = WriteTokenizer(folder, template, config, **parts)
  (folder / 'config.json').write_text(json.dumps({'model_type': model_type}))
  return values
