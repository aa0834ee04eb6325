import functools

import hypothesis
from hypothesis import strategies as st
import pytest
from rouge_score import rouge_scorer
import tensorflow as tf

from ciklo.core.base import errors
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


def test_of_several_references_the_best_counts():
  metric = scores.Rouge('rouge1')
  metric.Update(['a b c d', 'a b x', 'y'], 'a b')
  metric.Update(['p q'], 'p q')
  assert metric.value == pytest.approx((80 + 100) / 2)
  with pytest.raises(errors.UserError, match="empty list of references for 'a b'"):
    metric.Update([], 'a b')


@pytest.mark.parametrize(
  'any_script, stem, wanted', [(False, False, 0), (False, True, 80), (True, True, 200 / 3)]
)
def test_stemming_joins_the_forms_of_english_words(any_script, stem, wanted):
  metric = scores.Rouge('rouge1', any_script, stem)
  other, its_singular = ('cafés', ' café') if any_script else ('high', '')
  metric.Update(f'Cats jumped {other}', f'cat jumping{its_singular}')
  assert metric.value == pytest.approx(wanted)


def test_rouge_sees_other_scripts_only_when_asked():
  for any_script, wanted in ((False, 0), (True, 80)):
    metric = scores.Rouge('rougeL', any_script)
    metric.Update('Кот 犬猫', 'кот 猫')
    assert metric.value == pytest.approx(wanted)


@pytest.mark.parametrize(
  'reference, hypothesis, wanted',
  [
    ('किसान पानी', 'कसान पानी', 50),  # A vowel sign is all that tells the first words apart.
    ('می\u200cروم خانه', 'می\u200cآیم خانه', 50),
    ('cafe\u0301', 'Café', 100),
    ('น้ำดี', 'น้ำดู', 200 / 3),
    ('ねこ', 'ねて', 50),
  ],
)
def test_rouge_keeps_marks_with_their_letters(reference, hypothesis, wanted):
  metric = scores.Rouge('rouge1', any_script=True)
  metric.Update(reference, hypothesis)
  assert metric.value == pytest.approx(wanted)


@pytest.mark.parametrize(
  'make, reference, warning',
  [
    (lambda: scores.Rouge('rouge1'), 'नई योजना 12', "2 of the references' 3 words"),
    (lambda: scores.Rouge('rouge1', True), 'नई योजना', ''),
    (lambda: scores.Rouge('rouge1'), 'café ' + 'and so on ' * 10, ''),
    (scores.Bleu, '下雨了\uff0c我们留在家里。', "task.bleu_tokenizer : 'zh'"),
    (lambda: scores.Bleu('zh'), 'วันนี้อากาศดีมาก', "task.bleu_tokenizer : 'char'"),
    (lambda: scores.Bleu('zh'), '下雨了\uff0c我们留在家里。', ''),
    (scores.Bleu, '下雨 了 \uff0c 我们 留在 家里 。', ''),
  ],
)
def test_a_score_that_cannot_see_the_words_says_so_once(caplog, make, reference, warning):
  for metric in (make(), make()):
    metric.Update(reference, reference)
    assert metric.value is not None
  assert len(caplog.records) == bool(warning) and warning in caplog.text


@hypothesis.given(*[st.lists(st.integers(0, 2), max_size=6)] * 2, st.integers(1, 2))
def test_overlap_on_the_device_is_rouge(a, b, order):
  kind, rows = (
    f'rouge{order}',
    [(tf.constant([(x + [0] * 6)[:6]]), tf.constant([len(x)])) for x in (a, b)],
  )
  wanted = rouge_scorer.RougeScorer([kind]).score(str(b), str(a))[kind].fmeasure
  assert float(risk.Overlap(*rows[0], *rows[1], order)[0]) == pytest.approx(wanted)
