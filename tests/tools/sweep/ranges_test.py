import math

import hypothesis
from hypothesis import strategies as st
import pytest

from ciklo.core.base import errors
from ciklo.core.config import literals
from ciklo.tools.sweep import ranges

_ATOMS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False)
_TEXTS = st.text(st.sampled_from('a \'"\\;:,#()[]\n\r\t\x1b\u2028\xe9\U000e0001'), max_size=6)
_VALUES = st.recursive(
  _ATOMS | _TEXTS,
  lambda x: st.lists(x, max_size=3) | st.tuples(x) | st.dictionaries(_TEXTS, x, max_size=2),
  max_leaves=4,
)
_PIECES = [
  *ranges.KINDS,
  *"()[],:;#'\n -",
  'a : ',
  '0',
  '1',
  '2.5',
  '1e999',
  'nan',
  'True',
  '9' * 350,
]


def One(text):
  [found] = ranges.Parse([(text, '')])
  return found


@hypothesis.given(st.lists(_VALUES, min_size=2, max_size=3, unique_by=repr))
def test_any_literal_is_a_choice_and_reaches_the_trainer_as_it_was(values):
  text = 'choice(' + ',  # a; b\n'.join(map(repr, values)) + ',\n)'
  found, after = ranges.Parse([(f'a.b : {text} # c\nd : int(1, 2)', '')])
  assert after.key == 'd' and One(f'a.b : {found}') == found
  for option, value in zip(found.options, values, strict=True):
    entry, _ = literals.Entries(ranges.Overrides({'a.b': option, 'd': '1'}))
    assert option.isprintable() and repr(literals.Parse(entry.text)) == repr(value)


@hypothesis.given(
  st.sampled_from(['uniform', 'log']),
  st.lists(st.floats(1e-30, 1e30), min_size=2, max_size=2, unique=True).map(sorted),
  st.floats(0, 1),
)
def test_a_drawn_number_is_shortened_within_its_range(kind, ends, share):
  low, high = ends
  found = One(f'a:{kind} ({low!r},{high!r})')
  assert (found.low, found.high, found.log) == (low, high, kind == 'log') and One(
    f'a:{found}'
  ) == found
  drawn = low + share * (high - low)
  shortened = literals.Parse(found.Text(drawn))
  assert low <= shortened <= high and found.Find(found.Text(drawn)) == shortened
  assert abs(shortened - drawn) <= min(drawn / 1000, (high - low) / 100) + 2 * math.ulp(drawn)


@hypothesis.given(st.integers(-50, 50), st.integers(1, 9), st.integers(1, 9))
def test_whole_numbers_are_those_of_pythons_range(low, count, step):
  found, expected = One(f'a : int({low}, {low + count * step}e0, {step})'), range(count + 1)
  inside = [x for x in range(-60, 150) if found.Find(str(x)) is not None]
  assert inside == [low + i * step for i in expected] and found.size == len(expected)
  assert One(f'a : {found}') == found


@hypothesis.given(st.sampled_from(ranges.KINDS), st.lists(st.sampled_from(_PIECES), max_size=6))
def test_any_text_is_read_or_refused_with_its_line(kind, pieces):
  try:
    found = ranges.Parse([(f'a : {kind}(1, {"".join(pieces)})', 'file')])
  except errors.UserError as error:
    assert str(error).startswith('file:')
  else:
    assert all(One(f'{x.key} : {x}') == x for x in found)


@pytest.mark.parametrize(
  'text, message',
  [
    ('0.1', 'a fixed value belongs in --model_params_override'),
    ('[1e-4, 1e-1]', 'a range is uniform'),
    ("__import__('os')", "no range '__import__'"),
    ('uniform(0, 2**3)', 'takes two numbers'),
    ('uniform(0,1, 0,5)', 'takes two numbers'),
    ('uniform(False, True)', 'takes two numbers'),
    ('uniform(0, 1) + 1', 'unexpected'),
    ('uniform(0, 1', 'incomplete'),
    ('uniform(0, inf)', 'in size'),
    ('uniform(nan, 1)', 'in size'),
    ('uniform(1, 1)', 'below the second'),
    ('log(0, 1)', 'above 0'),
    ('logint(0, 8)', 'above 0'),
    ('int(1, 2.5)', 'whole numbers'),
    ('int(1, 10, 4)', 'has to divide 9'),
    ('int(1, 10, 0)', 'has to divide 9'),
    ('choice([1, 2])', 'two values or more'),
    ('choice(1e3, 1000.0)', 'a value twice'),
    ('choice(x;b, y)', 'needs quotes'),
    ('int(1, 2); a : int(1, 3)', 'two ranges'),
  ],
)
def test_a_mistake_is_named_with_its_line(text, message):
  with pytest.raises(errors.UserError, match=f"^ranges.txt:2: .*'a'.*{message}"):
    ranges.Parse([(f'# Ranges\na : {text}', 'ranges.txt')])
