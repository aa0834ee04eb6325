"""What the files beside a `tokenizer.json` say about its ids, as `transformers` reads them."""

from collections.abc import Mapping
import json
from typing import Any

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.text import hub_files

TEMPLATE, MODEL = 'chat_template.jinja', 'config.json'
_SPECIAL, GENERATION = 'special_tokens_map.json', 'generation_config.json'
FILES = (hub_files.TOKENIZER_CONFIG, TEMPLATE, _SPECIAL, GENERATION, MODEL)
QWEN2_WORDS = (
  r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
  r'|\s*[\r\n]+|\s+(?!\S)|\s+'
)
_MAX_BYTES = 64 << 20
_NAMES = [f'{x}_token' for x in ('bos', 'eos', 'unk', 'sep', 'pad', 'cls', 'mask')]
_FLAGS = ('single_word', 'lstrip', 'rstrip', 'normalized', 'special')
_AS_IN_THE_FILE = ('', 'PreTrainedTokenizer', 'TokenizersBackend')


def Read(path: str) -> bytes:
  """Returns a companion file as UTF-8, however it was saved."""
  return files.ReadText(path, _MAX_BYTES).encode()


def Steps(part: Any) -> list[dict[str, Any]]:
  """Returns the steps of a normalizer, pre-tokenizer or decoder."""
  if not part or part['type'] != 'Sequence':
    return [part] if part else []
  [inner] = [x for x in part.values() if isinstance(x, list)]
  return [step for one in inner for step in Steps(one)]


def Kinds(part: Any) -> list[str]:
  """Returns the types of those steps."""
  return [step['type'] for step in Steps(part)]


class Settings:
  """The companion files of a tokenizer.

  Attributes:
    tokens: the special tokens that have names, such as `eos_token`.
    end_ids: the ids at which the model's configs end a generation.
  """

  def __init__(self, found: Mapping[str, bytes], model: str, template_path: str = '') -> None:
    self._found, self._model, self._template_path = found, model, template_path
    self._path = f'{model}/{hub_files.TOKENIZER_CONFIG}'
    self._config = self.Json(hub_files.TOKENIZER_CONFIG)
    if 'added_tokens_decoder' not in self._config:  # The older layout.
      self._config |= self.Json(_SPECIAL)
    self.tokens = {x: self._Content(x, self._config[x]) for x in _NAMES if self._config.get(x)}
    ends = [self.Json(name).get('eos_token_id') for name in (GENERATION, MODEL)]
    listed = [i for x in ends for i in (x if isinstance(x, list) else [x])]
    self.end_ids = [i for i in listed if isinstance(i, int)]

  def Check(self, splits_special_tokens: bool) -> None:
    """Refuses the settings that would give other ids."""
    for key in ('auto_map', 'fix_mistral_regex'):
      if self._config.get(key):
        raise errors.UserError(f'{self._path} has {key}, which is not followed.')
    if self._config.get('split_special_tokens') and not splits_special_tokens:
      raise errors.UserError(
        f'{self._path} has split_special_tokens True; set input.tokenizer.split_special_tokens too.'
      )

  def Json(self, name: str) -> dict[str, Any]:
    """Returns the object in one of the files, which is empty if the model has no such file."""
    try:
      return dict(json.loads(self._found.get(name, b'{}')))
    except (ValueError, RecursionError, TypeError) as error:
      raise errors.UserError(f'{self._model}/{name} is no JSON object: {error}.') from None

  def Template(self) -> tuple[str, str] | None:
    """Returns the chat template and where it is from, or None if there is none."""
    if TEMPLATE in self._found:
      return self._found[TEMPLATE].decode(), self._template_path or f'{self._model}/{TEMPLATE}'
    if not (template := self._config.get('chat_template')):
      return None
    if isinstance(template, list):
      named = (x for x in template if isinstance(x, dict) and x.get('name') == 'default')
      template = next(named, {}).get('template')
    if not isinstance(template, str):
      raise errors.UserError(f"{self._path} has a chat_template that is no text, nor a 'default'.")
    return template, f'the chat_template of {self._path}'

  def Amended(self, config: dict[str, Any], follows_class: bool) -> dict[str, Any]:
    """Returns the content of a `tokenizer.json` with these settings applied."""
    config = config | {'padding': None, 'truncation': None, 'added_tokens': self._Added(config)}
    steps = {x['type']: x for x in Steps(config.get('pre_tokenizer'))}
    if not config['model'].get('byte_fallback') and 'Metaspace' not in steps:
      own = steps.get('ByteLevel', {}).get('add_prefix_space', False)
      if (wanted := self._config.get('add_prefix_space')) not in (None, own):
        raise errors.UserError(
          f'{self._path} has add_prefix_space {wanted!r}; this model needs {own!r}.'
        )
    return config | self._OfClass(config, steps.get('ByteLevel')) if follows_class else config

  def _OfClass(self, config: dict[str, Any], on_bytes: dict[str, Any] | None) -> dict[str, Any]:
    """Returns the parts that a class of `transformers` puts in place of the file's."""
    model = self.Json(MODEL)
    name = str(self._config.get('tokenizer_class') or model.get('tokenizer_class') or '')
    kind = {'qwen2': 'Qwen2Tokenizer', 'mistral': ''}.get(
      str(model.get('model_type')), name.removesuffix('Fast')
    )
    plain = config['model'] | {'ignore_merges': False}
    if kind in ('GPT2Tokenizer', 'WhisperTokenizer') and on_bytes:
      return {'model': plain, 'normalizer': None, 'pre_tokenizer': on_bytes | {'use_regex': True}}
    if kind == 'Qwen2Tokenizer' and on_bytes:
      words = {'type': 'Split', 'pattern': {'Regex': QWEN2_WORDS}, 'behavior': 'Isolated'}
      steps = [words | {'invert': False}, on_bytes | {'use_regex': False}]
      first = {'type': 'Sequence', 'pretokenizers': steps}
      return {'model': plain, 'normalizer': {'type': 'NFC'}, 'pre_tokenizer': first}
    if kind == 'LlamaTokenizer' and not on_bytes:
      spaced = self._config.get('add_prefix_space') is not False
      scheme = 'never' if not spaced else 'always' if self._config.get('legacy') else 'first'
      spaces = {'type': 'Metaspace', 'replacement': '▁', 'prepend_scheme': scheme, 'split': False}
      last: list[Any] = [{'type': 'Replace', 'pattern': {'String': '▁'}, 'content': ' '}]
      last += [{'type': 'ByteFallback'}, {'type': 'Fuse'}]
      last += [{'type': 'Strip', 'content': ' ', 'start': 1, 'stop': 0}] * spaced
      decoder = {'type': 'Sequence', 'decoders': last}
      return {'model': plain, 'normalizer': None, 'pre_tokenizer': spaces, 'decoder': decoder}
    if kind in (*_AS_IN_THE_FILE, 'LlamaTokenizer') or model.get('model_type') in ('gpt2', None):
      return {}
    raise errors.UserError(
      f'{self._path} has tokenizer_class {kind!r}, which is not followed for such a '
      "tokenizer.json. To use that file as it is, override 'input.tokenizer.follows_class : False'."
    )

  def _Added(self, config: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the file's added tokens, with those that only the other files name."""
    added = {x['content']: x for x in config.get('added_tokens') or []}
    vocab = config['model']['vocab']
    vocab = vocab if isinstance(vocab, dict) else {x: i for i, (x, _) in enumerate(vocab)}

    def Add(key: str, content: str, flags: Mapping[str, Any], stated: int | None = None) -> None:
      own = added[content]['id'] if content in added else vocab.get(content)
      if own is None and stated == len(vocab.keys() | added):
        own = stated
      if own is None or stated not in (None, own):
        raise errors.UserError(
          f'{self._path} has {content!r} as {key}, and tokenizer.json has no such entry.'
        )
      usual = {'id': own, 'content': content, **dict.fromkeys(_FLAGS, False)}
      added[content] = added.get(content, usual) | {x: flags[x] for x in _FLAGS if x in flags}

    listed = self._config.get('added_tokens_decoder') or {}
    for number in sorted(listed, key=int):
      key = f'added_tokens_decoder {number}'
      Add(key, self._Content(key, listed[number]), listed[number], int(number))
    named = list(self.tokens.items())
    for key in ('additional_special_tokens', 'extra_special_tokens'):
      more = self._config.get(key) or []
      named += [
        (key, self._Content(key, x)) for x in (more.values() if isinstance(more, dict) else more)
      ]
    for key, content in named:
      if content not in added or key in _NAMES:
        Add(key, content, {'special': True})
    return sorted(added.values(), key=lambda x: x['id'])

  def _Content(self, key: str, token: Any) -> str:
    content = token.get('content') if isinstance(token, dict) else token
    if not isinstance(content, str):
      raise errors.UserError(f'{self._path} has no text as {key}.')
    return content
