import numpy as np
import pytest
import tensorflow as tf

from ciklo.tasks.summarization import edits


def Edit(draft, source, chances, least=0.2, most=0.6):
  """Texts have a token for each character. A capital continues a word, and '$' is an end."""

  def Tokens(text):
    masks = [x != '$' for x in text], [x.isupper() for x in text]
    return edits.Tokens(*(tf.constant([x]) for x in masks))

  matches = np.float32([[[x == y != '$' for y in source] for x in draft]])
  places = edits.Align(tf.constant(matches), tf.zeros_like(matches))
  chances = tf.constant([chances], tf.float32)
  order, count = edits.Choose(Tokens(draft), Tokens(source), places, chances, least, most)
  assert sorted(order[0].numpy()) == list(range(len(draft + source)))
  return ''.join((draft + source)[i] for i in order[0, : count[0]])


@pytest.mark.parametrize(
  'draft, source, chances, wanted',
  [
    ('ac$', 'abcd', [0.3, 0.5, 0.3, 0.5], 'ac'),
    ('bc$$', 'abcd', [0.9, 0.1, 0.9, 0.9], 'acd'),
    ('ca$', 'abcd', [0.9] * 4, 'cdab'),  # Each follows its neighbour, wherever the draft has that.
    ('xby$', 'ab', [0.1, 0.1], 'xy'),
    ('aBc$', 'aBcD', [0.3, 0.0, 0.9, 0.9], 'c'),
    ('aZc$', 'abc', [0.9] * 3, 'aZbc'),
    ('aZc$', 'abc', [0.1, 0.1, 0.9], 'c'),
    ('c$', 'aBc', [0.9, 0.1, 0.9], 'c'),
    ('c$', 'aBc', [0.9, 0.5, 0.9], 'aBc'),
    ('ab$', 'ab', [0.0, 0.0], 'ab'),
    ('$', 'ab$', [0.0, 0.9, 0.9], 'b'),
    ('ac$', 'abac', [0.0, 0.0, 0.9, 0.9], 'ac'),  # Its 'a' is the one ahead of the 'c'.
    ('ab', 'abcd', [0.9] * 4, 'abcd'),
  ],
)
def test_whole_words_are_dropped_and_added_in_place(draft, source, chances, wanted):
  assert Edit(draft, source, chances) == wanted


@pytest.mark.parametrize('seed', range(20))
def test_a_draft_in_the_sources_order_becomes_the_words_that_pass_their_threshold(seed):
  rng, source = np.random.default_rng(seed), np.array(list('abcdefghijkl'))
  drafted, chances = rng.random(12) < 0.4, rng.random(12)
  wanted = ''.join(source[chances > np.where(drafted, 0.2, 0.6)])
  assert Edit(''.join(source[drafted]) + '$$', ''.join(source), chances) == wanted
