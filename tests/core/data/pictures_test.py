import io

import hypothesis
from hypothesis import strategies as st
import numpy as np
from PIL import Image
import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.core.data import pictures

GREY = np.kron([[0, 255, 0], [255, 255, 0]], np.ones([8, 8])).astype(np.uint8)


def Saved(image, kind='PNG', **options):
  image.save(buffer := io.BytesIO(), kind, **options)
  return buffer.getvalue()


def test_every_way_to_save_a_picture_shows_the_same():
  plain, turned = Image.fromarray(GREY), Image.Exif()
  turned[0x0112] = 6
  ways = [Saved(plain.convert(mode)) for mode in ('1', 'L', 'P', 'RGB')]
  ways += [Saved(plain.convert(mode), 'JPEG') for mode in ('L', 'RGB', 'CMYK')]
  ways += [
    Saved(Image.fromarray(GREY.astype(np.uint16) * 257)),
    Saved(Image.fromarray(np.stack([0 * GREY, 255 - GREY], -1))),
    Saved(plain.rotate(90, expand=True), 'JPEG', exif=turned),
  ]
  for data in ways:
    np.testing.assert_allclose(pictures.Decode(data, 'x').mean(-1), GREY, atol=2)


def test_a_broken_picture_is_named():
  whole = Saved(Image.fromarray(GREY))
  for data in (b'text', Saved(Image.fromarray(GREY), 'GIF'), *(whole[:n] for n in range(55))):
    with pytest.raises(errors.UserError, match=r'x\.png'):
      pictures.Decode(data, 'x.png')


@hypothesis.given(*[st.integers(1, 20)] * 4)
def test_resizing_is_tensorflows_by_area(a, b, c, d):
  x = np.random.RandomState(0).rand(a, b, 2)
  wanted = tf.image.resize(x, [c, d], 'area')
  np.testing.assert_allclose(pictures.Resize(x, c, d), wanted, atol=1e-4)
