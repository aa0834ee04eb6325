"""The members that one of Lingvo's classes has, and Ciklo's class of that name lacks.

`lacking.txt` has a line for each class. A method that Lingvo's class calls itself ends in `()`.
"""

import functools
import pathlib

FILE = pathlib.Path(__file__).with_suffix('.txt')


def Key(cls: type) -> str:
  """Returns the start of a class's line."""
  return f'{cls.__module__.removeprefix("ciklo.core.")}.{cls.__name__}'


def Of(cls: type) -> dict[str, bool]:
  """Returns what the bases of a class from Ciklo lack, and whether Lingvo would call each."""
  own = [base for base in cls.__mro__ if base.__module__.startswith('ciklo.')]
  words = sorted(word for base in own for word in _Table().get(Key(base), []))
  found = {word.removesuffix('()'): word.endswith('()') for word in words}
  return {name: called for name, called in found.items() if not any(name in vars(x) for x in own)}


@functools.cache
def _Table() -> dict[str, list[str]]:
  return {key: names for key, *names in map(str.split, FILE.read_text().splitlines()[1:])}
