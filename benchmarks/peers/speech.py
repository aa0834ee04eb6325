"""The sizes and the data of the Conformer workload, which Ciklo and its peers share."""

import numpy as np

BATCH, FRAMES, BINS, CLASSES = 16, 300, 80, 32
CHANNELS, STRIDE = 32, 4
MODEL_DIM, HIDDEN_DIM, LAYERS, HEADS, KERNEL, DROPOUT = 144, 576, 4, 4, 15, 0.1


def Arrays() -> dict[str, np.ndarray]:
  """Returns 20 batches of features, paddings, and a label for each subsampled frame."""
  rng, rows = np.random.default_rng(0), 20 * BATCH
  lengths = rng.integers(FRAMES * 4 // 5, FRAMES + 1, rows)
  lengths[::BATCH] = FRAMES  # torchaudio needs one row of a batch to fill it.
  paddings = np.float32(np.arange(FRAMES) >= lengths[:, None])
  return {
    'features': rng.standard_normal([rows, FRAMES, BINS], np.float32) * (1 - paddings[..., None]),
    'paddings': paddings,
    'labels': rng.integers(CLASSES, size=[rows, FRAMES // STRIDE], dtype=np.int32),
  }
