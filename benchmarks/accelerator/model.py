"""GPT-2 as all systems build it: its sizes, its first weights and its training."""

import math
from typing import NamedTuple
import zlib

import numpy as np

LEARNING_RATE, BETAS, EPSILON, WEIGHT_DECAY, CLIP = 1e-4, (0.9, 0.95), 1e-8, 0.1, 1.0
NORM_EPSILON = 1e-5


class Sizes(NamedTuple):
  """The defaults are GPT-2 124M, with its 50,257 ids filled up to a multiple of 64."""

  layers: int = 12
  width: int = 768
  heads: int = 12
  vocabulary: int = 50_304
  length: int = 1024
  batch: int = 16
  steps: int = 20  # In one call.

  @property
  def flops_a_token(self) -> int:
    """Of the products, forward and backward, with all of attention's square, as is usual."""
    block = 12 * self.width**2 + 2 * self.width * self.length
    return 6 * (self.layers * block + self.vocabulary * self.width)

  def Matrices(self) -> dict[str, tuple[int, int]]:
    """Returns the shapes of the weights that start at random; those of products are [in, out]."""
    n, shapes = self.width, {}
    for i in range(self.layers):
      shapes |= {f'{name}_{i}': (n, n) for name in ('query', 'key', 'value', 'post')}
      shapes |= {f'up_{i}': (n, 4 * n), f'down_{i}': (4 * n, n)}
    return {'table': (self.vocabulary, n), 'places': (self.length, n), **shapes}

  def Weight(self, *names: str) -> np.ndarray:
    """Returns the first values of some of `Matrices`, side by side."""
    shapes, bound = self.Matrices(), np.float32(0.02 * math.sqrt(3))
    draws = (np.random.default_rng(zlib.crc32(x.encode())).random(shapes[x], 'f') for x in names)
    return np.concatenate([(2 * x - 1) * bound for x in draws], 1)


SIZES = {'124M': Sizes(), 'small': Sizes(1, 16, 2, 64, 16, 4, 4)}
