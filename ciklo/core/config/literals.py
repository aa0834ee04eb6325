"""Splits `key : value` text into entries and parses the values. Nothing is evaluated."""

from collections.abc import Iterator
import dataclasses
import re
from typing import Any, NamedTuple

from ciklo.core.base import errors

MAX_DEPTH = 64
MAX_CHARACTERS = 16 << 20

_STRING = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
_TOKEN = re.compile(
  rf"""(?:\s|\#[^\n]*(?![^\n]))*(?:
    (?P<string>{_STRING})
  | <(?P<member>[\w.]+):[^<>\n]*>
  | (?P<mark>[][(){{}},:])
  | (?P<word>[^][(){{}},:\s'"<>\#]+))""",
  re.VERBOSE | re.DOTALL,
)
_INTEGER = re.compile(r'[-+]?[0-9]+(_[0-9]+)*')
_FLOAT = re.compile(r'[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|inf|nan)')
_ESCAPE = re.compile(r'\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)')
_ESCAPED = {'n': '\n', 'r': '\r', 't': '\t', '\\': '\\', "'": "'", '"': '"'}
_CONSTANTS = {
  **dict.fromkeys(['True', 'true', 'TRUE'], True),
  **dict.fromkeys(['False', 'false', 'FALSE'], False),
  **dict.fromkeys(['None', 'NoneType']),
}
_CLOSERS = {'[': ']', '(': ')', '{': '}'}
_GAP = re.compile(r'(?:[\s;]|#[^\n]*)*')
_KEY = re.compile(r'((?:[^:;\n[]|\[[^][\n]*\])+):[^\S\n]*')
_CALLED = re.compile(r'(?:\w+[^\S\n]*(?=\())?')
_REST = re.compile(r'[^;\n]*')


class ParseError(ValueError):
  """Text that is not a value."""


@dataclasses.dataclass(frozen=True)
class Word:
  """An unquoted name. Only the field that it is meant for can say what it stands for."""

  text: str


class Entry(NamedTuple):
  """One `key : value`."""

  key: str
  text: str
  where: str  # Such as 'file:3: ', to start a message with.


def Entries(text: str, source: str = '', calls: bool = False) -> Iterator[Entry]:
  """Yields the entries of `text`, which new lines or semicolons separate; '#' starts a comment.

  With `calls`, a tuple may have a name before it, as in `choice(1, 2)`.
  """
  if len(text) > MAX_CHARACTERS:
    raise errors.UserError(f'params text is limited to {MAX_CHARACTERS:,} characters.')
  position = counted = 0
  line = 1
  while (position := _End(_GAP, text, position)) < len(text):
    line += text.count('\n', counted, position)
    counted = position
    where = f'{source}:{line}: ' if source else ''
    key = _KEY.match(text, position)
    if not key:
      found = errors.Excerpt(text[position : _End(_REST, text, position)])
      raise errors.UserError(f"{where}expected 'key : value', found {found}.")
    position = _End(_CALLED, text, key.end()) if calls else key.end()
    try:
      if text.startswith(('"', "'", *_CLOSERS), position):
        _, position = _Value(text, position, 0)
    except ParseError as error:
      raise errors.UserError(f"{where}cannot read '{key[1].strip()}': {error}.") from None
    end = _End(_REST, text, position)
    comment = re.search(r'(^|\s)#', text[position:end])
    value = text[key.end() : position + comment.start() if comment else end]
    position = position + comment.start() if comment else end
    yield Entry(key[1].strip(), value.strip(), where)


def Parse(text: str) -> Any:
  """Returns the number, bool, None, string, list, tuple, dict or Word that `text` spells."""
  value, end = _Value(text, 0, 0)
  if text[end:].strip():
    raise ParseError(f'unexpected {errors.Excerpt(text[end:].strip())}')
  return value


def _End(pattern: re.Pattern[str], text: str, position: int) -> int:
  match = pattern.match(text, position)
  assert match is not None
  return match.end()


def _Token(text: str, position: int) -> re.Match[str]:
  token = _TOKEN.match(text, position)
  if not token:
    rest = text[position:].strip()
    if rest.startswith(('"', "'")):
      raise ParseError('a quote is not closed')
    raise ParseError(f'unexpected {errors.Excerpt(rest)}' if rest else 'the value is incomplete')
  return token


def _Value(text: str, position: int, depth: int) -> tuple[Any, int]:
  token = _Token(text, position)
  if token['string']:
    return _ESCAPE.sub(_Unescape, token['string'][1:-1]), token.end()
  if token['mark'] in _CLOSERS:
    return _Container(text, token.end(), token['mark'], depth + 1)
  if token['mark']:
    raise ParseError(f"unexpected '{token['mark']}'")
  return _Atom(token['word'] or token['member']), token.end()


def _Atom(word: str) -> Any:
  if word in _CONSTANTS:
    return _CONSTANTS[word]
  if len(word) < 400 and _INTEGER.fullmatch(word):
    return int(word)
  return float(word) if _FLOAT.fullmatch(word) else Word(word)


def _Container(text: str, position: int, opener: str, depth: int) -> tuple[Any, int]:
  if depth > MAX_DEPTH:
    raise ParseError(f'values nest at most {MAX_DEPTH} deep')
  closer = _CLOSERS[opener]
  items = []
  while (token := _Token(text, position))['mark'] != closer:
    item, position = _Value(text, position, depth)
    if opener == '{':
      colon = _Token(text, position)
      if colon['mark'] != ':':
        raise ParseError("expected ':' after a dict key")
      value, position = _Value(text, colon.end(), depth)
      item = (item, value)
    items.append(item)
    token = _Token(text, position)
    if token['mark'] == ',':
      position = token.end()
    elif token['mark'] != closer:
      raise ParseError(f"expected ',' or '{closer}' before {errors.Excerpt(token[0].strip())}")
  try:
    return {'[': list, '(': tuple, '{': dict}[opener](items), token.end()
  except TypeError:
    raise ParseError('a list or dict cannot be a dict key') from None


def _Unescape(match: re.Match[str]) -> str:
  code = match[1]
  # An unknown escape keeps its backslash, as patterns such as '\d' need.
  return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, match[0])
