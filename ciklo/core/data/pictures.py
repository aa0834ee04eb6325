"""Decodes and scales image files."""

import io
import warnings

import numpy as np

from ciklo.core import errors

SUFFIXES = ('.png', '.jpg', '.jpeg')
MAX_PIXELS = 1 << 26


def Decode(data: bytes, path: str) -> np.ndarray:
  """Returns a PNG or JPEG as a viewer shows it, upright and on white: uint8 [height, width, 3]."""
  from PIL import Image
  from PIL import ImageOps

  try:
    with warnings.catch_warnings():
      warnings.simplefilter('ignore')  # Of its size, and of metadata that are not needed.
      image: Image.Image = Image.open(io.BytesIO(data), formats=['PNG', 'JPEG'])
      if image.width * image.height > MAX_PIXELS:
        raise ValueError(f'it has more than {MAX_PIXELS:,} pixels')
      image = ImageOps.exif_transpose(image) or image
      if image.mode.startswith('I'):  # Converting 16 bits would clip them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
      paper = Image.new('RGBA', image.size, 'white')
      return np.asarray(Image.alpha_composite(paper, image.convert('RGBA')))[..., :3]
  except Image.UnidentifiedImageError:
    raise errors.UserError(f'{path} is no PNG or JPEG image.') from None
  except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
    raise errors.UserError(f'the image {path} cannot be read: {error}.') from None


def Resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
  """Scales [height, width, ...]. A new pixel is the mean over its area, as in `tf.image.resize`."""
  x = pixels.astype(np.float64)
  for size in (height, width):
    if size != len(x):
      edges = np.arange(size + 1) * len(x) / size
      whole = np.minimum(edges.astype(int), len(x) - 1)
      rest = (edges - whole).reshape(-1, *[1] * (x.ndim - 1))
      x = np.diff((x.cumsum(0) - x)[whole] + rest * x[whole], axis=0) * size / len(x)
    x = x.swapaxes(0, 1)
  return x
