"""The trainer's peak memory over ten times the steps, the eval set and the batch."""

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
  examples = "train.max_steps : 1; task.eval.samples_per_summary : 0; datasets['Dev'].num_samples"
  rows = 'train.max_steps : 2; input.batch_size'
  for model, field, size in (
    ('workloads.Mlp', 'train.max_steps', 40_000),
    ('workloads.Conv', 'train.max_steps', 100),
    ('workloads.Transformer', 'train.max_steps', 100),
    ('scaled.Evaluated', examples, 1_000_000),
    ('workloads.Lstm', rows, 100),
    ('scaled.Chunked', rows, 100),
  ):
    peaks = (f'{_PeakMib(model, f"{field} : {n}"):,.0f} MiB at {n:,}' for n in (size, 10 * size))
    print(f'{model}, {field.rpartition(".")[2]}: {", ".join(peaks)}', flush=True)


if __name__ == '__main__':
  Main()
