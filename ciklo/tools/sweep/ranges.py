"""Reads the ranges of a sweep, as `key : log(1e-4, 1e-1)`. Nothing is evaluated."""

from collections.abc import Iterable, Mapping
import dataclasses
import math
import re
from typing import Any

from ciklo.core.base import errors
from ciklo.core.config import literals

MAX_CHARACTERS = 1 << 20
KINDS = ('uniform', 'log', 'int', 'logint', 'choice')
_FORMS = (
  'uniform(LOW, HIGH), log(LOW, HIGH), int(LOW, HIGH[, STEP]), logint(LOW, HIGH) or '
  'choice(A, B, ...)'
)
# The sampler computes in float64, which has to hold each whole number and each square.
_LARGEST_WHOLE, _LARGEST, _SMALLEST = 1e15, 1e100, 1e-100
_DIGITS = 4

# The text of each swept field's value, by key.
Values = Mapping[str, str]


@dataclasses.dataclass(frozen=True)
class Numbers:
  """An interval with both its ends. `step` is None unless it is of whole numbers."""

  key: str
  low: float
  high: float
  log: bool
  step: int | None

  def __str__(self) -> str:
    kind = 'log' * self.log + 'int' * bool(self.step) or 'uniform'
    return f'{kind}({self.low}, {self.high}{f", {self.step}" * ((self.step or 1) > 1)})'

  @property
  def size(self) -> float:
    """The number of values."""
    return (self.high - self.low) // self.step + 1 if self.step else math.inf

  def Samples(self) -> list[str]:
    """Returns the values to check: the ends, and a fraction if there may be any."""
    inner = min(self.low + 0.5, (self.low + self.high) / 2)
    hidden = not self.step and self.low % 1 == self.high % 1 == 0
    return [str(x) for x in [self.low, self.high, *[inner] * hidden]]

  def Text(self, value: Any) -> str:
    """Returns a value as an override has it: short, yet fine enough for a narrow interval."""
    if self.step:
      return str(int(value))
    narrowness = max(abs(self.low), abs(self.high)) / (self.high - self.low)
    digits = _DIGITS + max(0, math.floor(math.log10(narrowness)))
    return str(min(max(float(f'{value:.{digits}g}'), self.low), self.high))

  def Find(self, text: str) -> float | None:
    """Returns the value that `text` spells, if it is in the range."""
    try:
      value = float(text)
    except ValueError:
      return None
    if not self.low <= value <= self.high or (self.step and (value - self.low) % self.step):
      return None
    return int(value) if self.step else value


@dataclasses.dataclass(frozen=True)
class Choices:
  """Some values of any type, each as its text."""

  key: str
  options: tuple[str, ...]

  def __str__(self) -> str:
    return f'choice({", ".join(self.options)})'

  @property
  def size(self) -> float:
    """The number of values."""
    return len(self.options)

  def Samples(self) -> list[str]:
    """Returns the values to check, which are all."""
    return list(self.options)

  def Text(self, value: Any) -> str:
    """Returns a value as an override has it."""
    return value

  def Find(self, text: str) -> str | None:
    """Returns `text`, if it is an option."""
    return text if text in self.options else None


Range = Numbers | Choices


def Parse(sources: Iterable[tuple[str, str]]) -> list[Range]:
  """Returns the ranges of some (text, its file's name or '')."""
  found: dict[str, Range] = {}
  for text, source in sources:
    for entry in literals.Entries(text, source, calls=True):
      if entry.key in found:
        raise errors.UserError(f"{entry.where}'{entry.key}' has two ranges; keep one.")
      try:
        found[entry.key] = _Range(entry.key, entry.text)
      except literals.ParseError as error:
        raise errors.UserError(
          f"{entry.where}cannot read {errors.Excerpt(entry.text)} for '{entry.key}': {error}."
        ) from None
  return list(found.values())


def Overrides(values: Values, separator: str = '; ') -> str:
  """Returns the text that sets some values."""
  return separator.join(f'{key} : {text}' for key, text in values.items())


def _Range(key: str, text: str) -> Range:
  call = re.fullmatch(r'(\w+)\s*(\(.*)', text, re.DOTALL)
  if not call:
    raise literals.ParseError(
      f'a range is {_FORMS}, and a fixed value belongs in --model_params_override'
    )
  kind = call[1]
  if kind not in KINDS:
    raise literals.ParseError(f"there is no range '{kind}'. The ranges are {_FORMS}")
  items = literals.Parse(call[2])
  return _Choices(key, items) if kind == 'choice' else _Numbers(key, kind, items)


def _Choices(key: str, items: tuple[Any, ...]) -> Choices:
  options = tuple(map(_Spelling, items))
  if len(options) < 2:
    raise literals.ParseError('a choice needs two values or more, as in choice(16, 32)')
  if len(set(options)) < len(options):
    raise literals.ParseError('it has a value twice')
  return Choices(key, options)


def _Spelling(value: Any) -> str:
  """Returns one line that `literals.Parse` reads as `value`."""
  if isinstance(value, literals.Word):
    if ';' in value.text:
      raise literals.ParseError(f'{errors.Excerpt(value.text)} needs quotes')
    return value.text
  if isinstance(value, dict):
    return '{' + ', '.join(f'{_Spelling(k)}: {_Spelling(x)}' for k, x in value.items()) + '}'
  if isinstance(value, (list, tuple)):
    items = ', '.join(map(_Spelling, value))
    return f'[{items}]' if isinstance(value, list) else f'({items}{"," * (len(value) == 1)})'
  return repr(value)


def _Numbers(key: str, kind: str, items: tuple[Any, ...]) -> Numbers:
  whole, log = kind.endswith('int'), kind.startswith('log')
  counts = (2, 3) if kind == 'int' else (2,)
  if len(items) not in counts or any(type(x) not in (int, float) for x in items):
    raise literals.ParseError(f'{kind} takes two numbers{" and may take a step" * (kind == "int")}')
  limit = _LARGEST_WHOLE if whole else _LARGEST
  if not all(x == 0 or _SMALLEST <= abs(x) <= limit for x in items):
    raise literals.ParseError(
      f'each number has to be 0, or from {_SMALLEST:g} to {limit:g} in size'
    )
  if whole and any(x % 1 for x in items):
    raise literals.ParseError(f'{kind} takes whole numbers')
  low, high, step, *_ = *map(int if whole else float, items), 1
  if low >= high:
    raise literals.ParseError('the first end has to be below the second')
  if log and low <= 0:
    raise literals.ParseError(f'the ends of {kind} have to be above 0')
  if whole and (step < 1 or (high - low) % step):
    raise literals.ParseError(f'the step has to divide {high - low}, and be above 0')
  return Numbers(key, low, high, log, int(step) if whole else None)
