"""The `tokenizer.json` of GPT-2, SmolLM2 or Llama 3, byte-pair encoding on bytes, as stock ops."""

from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.text import hub_settings
from ciklo.core.text import string_ops

_SPACE = r'\s\x0b\x{85}\p{Z}'
_WORDS = rf"'(?:[stmd]|re|ve|ll)| ?\pL+| ?\pN+| ?[^{_SPACE}\pL\pN]+"
# The library's patterns of Llama 3 and Qwen2, which differ in their numbers; and the same for RE2.
_LATER_WORDS = {
  hub_settings.QWEN2_WORDS.replace(r'|\p{N}|', f'|{number}|'): (
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\pL\pN]?\pL+|{number}| ?[^{_SPACE}\pL\pN]+[\r\n]*"
    rf'|[{_SPACE}]*[\r\n]+|[{_SPACE}]+'
  )
  for number in (r'\p{N}', r'\p{N}{1,3}')
}
_LAST_SPACE = rf'[\t\x0b\f\x{{85}}\p{{Z}}][^{_SPACE}]'
# The vocabulary spells each byte as a character that shows.
_SHOWN = [*range(33, 127), *range(161, 173), *range(174, 256)]
_SIGNS = {b: chr(b) for b in _SHOWN}
_SIGNS |= {b: chr(256 + i) for i, b in enumerate(b for b in range(256) if b not in _SHOWN)}


def WhyNot(config: dict[str, Any]) -> str | None:
  """Returns why stock ops cannot do what a `tokenizer.json` says, or None if they can."""
  model, steps = config['model'], hub_settings.Steps(config.get('pre_tokenizer'))
  last, flags = steps[-1] if steps else {}, ('single_word', 'lstrip', 'rstrip')
  known = [
    x['type'] == 'Digits'
    or (
      (x['type'], x.get('behavior'), x.get('invert', False)) == ('Split', 'Isolated', False)
      and x['pattern'].get('Regex') in _LATER_WORDS
    )
    for x in steps[:-1]
  ]
  normalizers = ' and '.join(hub_settings.Kinds(config.get('normalizer')))
  obstacles = {
    'is no byte-pair encoding on bytes': (model.get('type', 'BPE'), last.get('type'))
    != ('BPE', 'ByteLevel'),
    f'normalises text by {normalizers}': normalizers,
    'cuts words by a rule of its own': not all(known),
    'adds a space ahead of a text': last.get('add_prefix_space'),
    'marks the pieces of a word': any(
      map(model.get, ['continuing_subword_prefix', 'end_of_word_suffix'])
    ),
    'has added tokens that heed their neighbours': any(
      x.get(flag) for x in config.get('added_tokens', []) for flag in flags
    ),
  }
  reason = next((text for text, applies in obstacles.items() if applies), None)
  return reason and f"only a tokenizer.json of GPT-2's kind runs in a graph, and this one {reason}."


def Spellings(config: dict[str, Any]) -> dict[int, bytes]:
  """Returns the bytes of each id. Special tokens have none."""
  numbers = {sign: b for b, sign in _SIGNS.items()}

  def Spelt(piece: str) -> bytes:
    return bytes(map(numbers.__getitem__, piece)) if numbers.keys() >= {*piece} else piece.encode()

  spelt = {i: Spelt(piece) for piece, i in config['model']['vocab'].items()}
  added = config.get('added_tokens', [])
  return spelt | {x['id']: b'' if x['special'] else Spelt(x['content']) for x in added}


class Graph:
  """Encodes and decodes as the `tokenizers` library does."""

  def __init__(self, config: dict[str, Any]) -> None:
    if reason := WhyNot(config):
      raise errors.UserError(reason)
    self._config, self._model = config, config['model']

  def Encode(self, texts: tf.Tensor, as_text: bool = False) -> tf.RaggedTensor:
    """Maps [rows] to ids. With `as_text`, what looks like a special token stays text."""
    tokens = self._config.get('added_tokens', [])
    whole = {x['content']: x['id'] for x in tokens if not (as_text and x['special'])}
    parts = string_ops.Split(texts, string_ops.AnyOf(whole) or '(?s).+')
    added = string_ops.Lookup(whole)(parts.values)
    words = tf.RaggedTensor.from_tensor(tf.where(added < 0, parts.values, 'x')[:, None])
    for step in hub_settings.Steps(self._config['pre_tokenizer']):
      words = string_ops.Flat(words, _Cut(words.values, step))
    find, single = string_ops.Lookup(self._model['vocab']), tf.strings.bytes_split(words.values)
    numbers = string_ops.Bytes(single.values)
    signs = single.with_values(tf.gather([_SIGNS[b] for b in range(256)], numbers))
    if self._model.get('ignore_merges'):  # A word that is an entry stays whole.
      unknown = find(string_ops.Join(signs)) < 0
      signs = string_ops.Group(signs, tf.gather(unknown, signs.value_rowids()))
    merges = (x if isinstance(x, str) else ' '.join(x) for x in self._model['merges'])
    ranks = {pair: i for i, pair in enumerate(merges)}
    pieces = string_ops.Flat(words, string_ops.Merge(signs, ranks, ' '))
    given = tf.gather(added, pieces.value_rowids())
    own = tf.where(given < 0, find(pieces.values), given)
    ids = string_ops.Flat(parts, pieces.with_values(own))
    return string_ops.Keep(ids, ids.values >= 0)

  def Decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
    """Maps ids to [rows]."""
    spelt = Spellings(self._config)
    table = [spelt.get(i, b'') for i in range(max(spelt) + 2)]
    parts = tf.gather(table, tf.minimum(ids.values, len(table) - 1))
    return string_ops.Valid(string_ops.Join(ids.with_values(parts)))


def _Cut(texts: tf.Tensor, step: dict[str, Any]) -> tf.RaggedTensor:
  """Cuts [rows] as one step of a pre-tokenizer does."""
  if step['type'] == 'Digits':
    return string_ops.Split(texts, r'\pN' if step.get('individual_digits') else r'\pN+')
  # RE2 cannot look ahead, so the last space of a run is first cut off from those before it.
  if step['type'] == 'Split':
    parts, words = string_ops.Split(texts, _LAST_SPACE), _LATER_WORDS[step['pattern']['Regex']]
    runs = string_ops.Group(parts, tf.strings.regex_full_match(parts.values, _LAST_SPACE))
  elif step.get('use_regex', True):
    runs, words = string_ops.Split(texts, f'[{_SPACE}]?[^{_SPACE}]+'), _WORDS
  else:
    return string_ops.Split(texts, '(?s).+')
  return string_ops.Flat(runs, string_ops.Split(runs.values, words))
