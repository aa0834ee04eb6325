import functools

import hypothesis
from hypothesis import strategies as st
import pytest
from rouge_score import rouge_scorer
import tensorflow as tf

from ciklo.core.decoding import risk
from ciklo.core.text import scores

SHORT = st.text('ab犬', max_size=7)


@hypothesis.given(SHORT, SHORT)
def test_edit_distance_is_that_of_the_recursion(a, b):
  @functools.cache
  def Between(i, j):
    if not (i and j):
      return i + j
    kept = Between(i - 1, j - 1) + (a[i - 1] != b[j - 1])
    return min(kept, Between(i - 1, j) + 1, Between(i, j - 1) + 1)

  assert scores.EditDistance(a, b) == Between(len(a), len(b))


def test_an_error_rate_is_over_all_characters_and_absent_without_any():
  rate = scores.ErrorRate()
  assert rate.value is None and scores.Rouge('rouge1').value is None
  rate.Update('abc', 'abc')
  rate.Update('a', 'bc')
  assert rate.value == 2 / 4


def test_rouge_sees_other_scripts_only_when_asked():
  for any_script, wanted in ((False, 0), (True, 80)):
    metric = scores.Rouge('rougeL', any_script)
    metric.Update('Кот 犬猫', 'кот 猫')
    assert metric.value == pytest.approx(wanted)


@hypothesis.given(*[st.lists(st.integers(0, 2), max_size=6)] * 2, st.integers(1, 2))
def test_overlap_on_the_device_is_rouge(a, b, order):
  kind, rows = (
    f'rouge{order}',
    [(tf.constant([(x + [0] * 6)[:6]]), tf.constant([len(x)])) for x in (a, b)],
  )
  wanted = rouge_scorer.RougeScorer([kind]).score(str(b), str(a))[kind].fmeasure
  assert float(risk.Overlap(*rows[0], *rows[1], order)[0]) == pytest.approx(wanted)
