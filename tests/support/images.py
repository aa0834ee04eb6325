"""Small made-up data in the form of MNIST."""

import gzip
import struct

import numpy as np


def Idx(array):
  return struct.pack(f'>I{array.ndim}I', 0x800 + array.ndim, *array.shape) + array.tobytes()


def WriteFolder(folder, count=240):
  """Writes images with a bright bar whose length gives the label. The test files are gzipped."""
  folder.mkdir()
  rng = np.random.RandomState(0)
  for stem, suffix, pack in (('train', '', bytes), ('t10k', '.gz', gzip.compress)):
    labels = rng.randint(0, 10, count).astype(np.uint8)
    images = rng.randint(0, 30, [count, 28, 28]).astype(np.uint8)
    images[np.arange(28) < 3 * labels[:, None]] = 255
    (folder / f'{stem}-images-idx3-ubyte{suffix}').write_bytes(pack(Idx(images)))
    (folder / f'{stem}-labels-idx1-ubyte{suffix}').write_bytes(pack(Idx(labels)))
  return folder
