import sys

import hypothesis
from hypothesis import strategies as st
import jiwer
import pytest

from ciklo.core import errors
from ciklo.core.text import error_rates

_TEXTS = st.text('ab犬  \t\u00a0', max_size=24) | st.lists(
  st.sampled_from(['a', 'b', 'ab', '犬']), min_size=60, max_size=150
).map(' '.join)


@hypothesis.given(st.lists(st.tuples(_TEXTS, _TEXTS), min_size=1, max_size=4))
@hypothesis.example([('', '')])
@hypothesis.example([('', 'a b'), (' ', 'c')])
@hypothesis.example([('a b', ''), ('', 'c')])
@hypothesis.example([('a b', 'b c')])  # Two alignments cost the same.
def test_rates_and_their_kinds_equal_those_of_jiwer(pairs):
  references, hypotheses = map(list, zip(*pairs, strict=True))
  for split, process, name in (
    (error_rates.Words, jiwer.process_words, 'wer'),
    (str.strip, jiwer.process_characters, 'cer'),
  ):
    rate, wanted = error_rates.ErrorsByKind(), process(references, hypotheses)
    assert rate.value is None and error_rates.Count(rate, 'deletions').value is None
    for pair in pairs:
      rate.Update(*map(split, pair))
    assert rate.value == getattr(wanted, name)
    for kind in ('insertions', 'deletions', 'substitutions'):
      assert error_rates.Count(rate, kind).value == getattr(wanted, kind)


@pytest.mark.parametrize(
  'text, wanted',
  [
    ('  Hello,\tWORLD!\n', 'hello world'),
    ("'Tis the dogs' — don\u2019t, rock'n'roll, a''b", "tis the dogs don't rock'n'roll a b"),
    ('Straße ﬁne \uff12\uff15\u00a0e\u0301', 'strasse fine 25 é'),
    ('well-known 3.5% $4 + 1', 'well known 3 5 $4 + 1'),
    ('नमस्ते। 犬、猫。', 'नमस्ते 犬 猫'),
    ('\u01f0 J\u030c', '\u01f0 \u01f0'),
    ('?!', ''),
  ],
)
def test_the_basic_normalization(text, wanted):
  assert error_rates.Basic(text) == wanted


@hypothesis.given(st.text())
def test_normalizing_twice_changes_nothing_more(text):
  once = error_rates.Basic(text)
  assert error_rates.Basic(once) == once == ' '.join(error_rates.Words(once))


def test_errors_are_aligned_counted_and_sorted_by_name():
  metric = error_rates.AlignedErrors()
  metric.Update('z\n', ['the', '犬', 'sat', 'down'], ['a', '犬', 'sat'])
  metric.Update('right', ['yes'], ['yes'])
  metric.Update('b', ['the', 'end'], ['a', 'end', '\x1b'])
  assert metric.Files()['errors.txt'].splitlines() == [
    '2 of 3 texts have errors. S is a substitution, D a deletion and I an insertion.',
    '',
    'The most frequent:',
    '      2  S  the -> a',
    '      1  D  down -> *',
    '      1  I  * -> \\x1b',
    '',
    'b: 2 wrong, of 2 words',
    'REF: the end ****',
    'HYP: a   end \\x1b',
    '     S       I',
    '',
    'z\\n: 2 wrong, of 4 words',
    'REF: the 犬 sat down',
    'HYP: a   犬 sat ****',
    '     S          D',
  ]


@hypothesis.given(*[st.lists(st.sampled_from(['a', 'bb', 'c' * 30]), max_size=40)] * 2)
def test_a_long_alignment_is_wrapped_and_loses_no_word(reference, hypothesis):
  metric = error_rates.AlignedErrors()
  metric.Update('x', [*reference, 'end'], hypothesis)
  lines = metric.Files()['errors.txt'].splitlines()
  assert max(map(len, lines)) <= 100
  for start, words in (('REF:', [*reference, 'end']), ('HYP:', hypothesis)):
    shown = ' '.join(x[4:] for x in lines if x.startswith(start))
    assert shown.replace('*', '').split() == words


def test_a_missing_library_is_named(monkeypatch):
  monkeypatch.setitem(sys.modules, 'rapidfuzz.distance', None)
  with pytest.raises(errors.UserError, match=r'ciklo\[audio\]'):
    error_rates.ErrorsByKind().Update('a', 'b')
