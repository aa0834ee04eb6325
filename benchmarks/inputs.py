"""The share of training for which the device waits for input, and what a batch costs to make."""

import argparse
import time

from ciklo.executors import process

_SECONDS, _BATCHES = 5.0, 20


def _Measure(key: str, data_dir: str, overrides: str) -> str:
  from ciklo import model_registry
  from ciklo.executors import driver
  from ciklo.executors import monitor

  with driver.Driver(model_registry.GetExperiment(key, overrides, data_dir=data_dir)) as running:
    trainer, seconds = running.trainer, running.runtime.monitor.seconds
    running.Train(3)
    first = step = running.step
    seconds.clear()
    while seconds[monitor.Phase.TRAIN] < _SECONDS:
      step = trainer.Advance(step, driver.NextMultiple(step, trainer.capacity))[-1].step
    waited, trained = seconds[monitor.Phase.INPUT], seconds[monitor.Phase.TRAIN]
    trainer.Rewind()
    # Batches that were read ahead could hide a slow input for a while, so it is also timed alone.
    with trainer.source.Open(0) as read:
      read(1)
      start = time.monotonic()
      read(_BATCHES)
      batch_ms = (time.monotonic() - start) / _BATCHES * 1e3
    form, step_ms = trainer.call.choices[0][0].value, trained / (step - first) * 1e3
  return (
    f'| `{key}` | {form} | {step_ms:.3g} | {batch_ms:.2f} | {waited / (waited + trained):.1%} |'
  )


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('experiments', nargs='+', metavar='KEY[=DATA_DIR]')
  parser.add_argument('--model_params_override', default='')
  args = parser.parse_args()
  process.ImportTensorFlow()
  print('| Experiment | Loop | Step, ms | Batch, ms | Waiting |\n' + '| --- ' * 5 + '|')
  for key, _, data_dir in (x.partition('=') for x in args.experiments):
    print(_Measure(key, data_dir, args.model_params_override), flush=True)


if __name__ == '__main__':
  Main()
