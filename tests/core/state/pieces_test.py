"""Any part of a lazy value, a first value or a draw is that part of the whole."""

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo.core.state import first_values
from ciklo.core.state import lazy
from ciklo.core.state import philox

SHAPES = st.lists(st.integers(1, 8), max_size=3).map(tuple)
DRAWS = {
  'normal': tf.random.stateless_normal,
  'truncated': tf.random.stateless_truncated_normal,
  'positive': tf.random.stateless_uniform,
  'uniform': lambda shape, seed: tf.random.stateless_uniform(shape, seed, -1, 1),
}


@st.composite
def Boxes(draw):
  shape = draw(SHAPES)
  starts = [draw(st.integers(0, size - 1)) for size in shape]
  return shape, tuple((x, draw(st.integers(x + 1, n))) for x, n in zip(starts, shape, strict=True))


@hypothesis.given(Boxes(), st.integers(1, 70))
def test_blocks_cover_a_box_once_and_in_order(case, most):
  shape, box = case
  values = np.arange(np.prod(shape, dtype=int)).reshape(shape)
  parts = [lazy.Read(values, block).ravel() for block in lazy.Blocks(box, most)]
  assert max(map(len, parts)) <= most
  np.testing.assert_array_equal(np.concatenate(parts), lazy.Read(values, box).ravel())


@hypothesis.given(Boxes(), st.sampled_from(sorted(DRAWS)), st.integers(1, 70))
def test_a_part_of_a_first_value_has_the_bits_of_tensorflows_whole(case, distribution, block):
  shape, box = case
  wanted = (0.3 * DRAWS[distribution](tf.constant(shape, tf.int32), [77, 0])).numpy()
  drawn = first_values.Drawn(shape, distribution, 0.3, 77, np.dtype('float32'))
  with pytest.MonkeyPatch.context() as patch:
    patch.setattr(first_values, '_BLOCK', block)
    np.testing.assert_array_equal(drawn.Read(box), lazy.Read(wanted, box))
  np.testing.assert_array_equal(drawn(), wanted)


@hypothesis.settings(max_examples=8)
@hypothesis.given(SHAPES, st.integers(0, 2**31 - 1), st.integers(0, 2**31 - 1))
@hypothesis.example((3, 2, 8), 1, 2)
@hypothesis.example((5, 3), 2**31 - 1, 0)
def test_bits_from_coordinates_are_those_of_tensorflows_generator(shape, key, step):
  seed, sizes = tf.constant([key, step]), tf.constant(shape, tf.int32)
  wanted = tf.random.stateless_uniform(sizes, seed, None, None, tf.uint32, alg='philox').numpy()
  np.testing.assert_array_equal(philox.Bits(shape, seed), wanted)
  if shape:
    rows = np.arange(shape[0])[::-2].copy()
    np.testing.assert_array_equal(philox.Bits([len(rows), *shape[1:]], seed, rows), wanted[rows])
