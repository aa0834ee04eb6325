"""What the peers' scripts share. They run in their own environments, without Ciklo."""

import time

import numpy as np

# By workload: the batch size, the shape of one example, and the number of classes.
SIZES = {
  'Mlp': (32, [64], 10),
  'Conv': (256, [28, 28, 1], 10),
  'Lstm': (20, [20], 10_000),
  'Transformer': (12, [64], 65),
  'Long': (1, [4096], 65),
}
LEARNING_RATE, EPSILON = 1e-3, 1e-6
PROFILED_STEPS = 10
_LINE_SECONDS = 1.0


def Arrays(workload: str) -> tuple[np.ndarray, np.ndarray]:
  """Returns the inputs and labels that every system trains on: 1,000 batches for Mlp, or 100."""
  batch, shape, classes = SIZES[workload]
  rng, rows = np.random.default_rng(0), batch * (1000 if workload == 'Mlp' else 100)
  if workload in ('Lstm', 'Transformer', 'Long'):
    return tuple(rng.integers(classes, size=[2, rows, *shape], dtype=np.int32))
  return rng.random([rows, *shape], np.float32), rng.integers(classes, size=rows, dtype=np.int32)


class Log:
  """Prints the lines by which a trainer is timed."""

  def __init__(self, parameters: int, version: str) -> None:
    print(f'{parameters:,} parameters\nversion {version}', flush=True)
    self._next = 0.0

  def Step(self, step: int, loss: object) -> None:
    """Now and again, waits for the loss of `step` and prints it."""
    if time.monotonic() >= self._next:
      print(f'step {step}: loss {float(loss):.4f}', flush=True)
      self._next = time.monotonic() + _LINE_SECONDS
