"""The trainer's peak memory over ten times the steps, the eval set, the batch and the length."""

import os
import subprocess
import tempfile

from benchmarks import timing


def _PeakMib(model: str, overrides: str) -> float:
  with tempfile.TemporaryDirectory() as logdir, tempfile.TemporaryFile('w+') as log:
    flags = [f'--model=benchmarks.{model}', f'--logdir={logdir}']
    command = [*timing.TRAINER, *flags, f'--model_params_override={overrides}']
    with timing.Started(command, stdout=log, stderr=subprocess.STDOUT) as process:
      _, status, usage = os.wait4(process.pid, 0)
    if status:
      log.seek(0)
      raise SystemExit(log.read())
  return usage.ru_maxrss / 1024


def Main() -> None:
  steps, once = 'train.max_steps : {}', 'train.max_steps : 1; task.eval.samples_per_summary : 0'
  examples = once + "; datasets['Dev'].num_samples : {}"
  rows = 'train.max_steps : 2; input.batch_size : {}'
  for model, overrides, size in (
    ('workloads.Mlp', steps, 40_000),
    ('workloads.Conv', steps, 100),
    ('workloads.Transformer', steps, 100),
    ('scaled.Evaluated', examples, 1_000_000),
    ('workloads.Lstm', rows, 100),
    ('scaled.Chunked', rows, 100),
    ('workloads.Long', once + '; input.shape : [{}]', 2048),
  ):
    peaks = (f'{_PeakMib(model, overrides.format(n)):,.0f} MiB at {n:,}' for n in (size, 10 * size))
    print(f'{model}, {overrides.rpartition(".")[2].split()[0]}: {", ".join(peaks)}', flush=True)


if __name__ == '__main__':
  Main()
