"""How long a save of 400 MB holds up the loop, and how long resuming takes at two steps."""

import statistics
import tempfile
import time
from typing import Any

from benchmarks import timing
from ciklo.executors import process


def _Milliseconds(action: Any, *args: Any) -> float:
  start = time.monotonic()
  action(*args)
  return 1000 * (time.monotonic() - start)


def _Driver(overrides: str = '') -> Any:
  from ciklo import model_registry
  from ciklo.executors import driver

  return driver.Driver(model_registry.GetExperiment('image.digits.Mlp', overrides))


def _Saving() -> None:
  from ciklo.executors.storage import checkpoints
  from ciklo.executors.storage import saver

  with _Driver('task.hidden_dim : 445000; input.batch_size : 4') as one:
    with tempfile.TemporaryDirectory() as path:
      one.Train(3)
      size = sum(x.nbytes for x in one.Values().values())
      folder, runtime = checkpoints.Folder(path, max_to_keep=1), one.runtime
      writer = saver.Saver(folder, runtime.state, runtime.monitor, lambda: None)
      blocked, whole = [], []
      for _ in range(5):
        blocked.append(_Milliseconds(writer.Save, one.step, False))
        whole.append(blocked[-1] + _Milliseconds(writer.Wait))
        one.Train(1)
  share = statistics.median(blocked) / statistics.median(whole)
  print(f'Saving {size / 1e6:.0f} MB takes {timing.Spread(whole)} ms.')
  print(f'It blocks the loop for {timing.Spread(blocked)} ms: {share:.1%}.')


def _Resuming() -> None:
  with _Driver() as one:
    one.Train(1)
    for step in (100, 1_000_000):
      with tempfile.TemporaryDirectory() as path:
        one.Load({'global_step': step, 'input_position': 64 * step})
        one.Save(path)
        times = [_Milliseconds(one.Restore, path) + _Milliseconds(one.Train, 1) for _ in range(9)]
      print(f'Restoring step {step:,} and taking the next: {timing.Spread(times)} ms.')


if __name__ == '__main__':
  process.ImportTensorFlow()
  _Saving()
  _Resuming()
