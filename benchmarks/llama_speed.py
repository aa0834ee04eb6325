"""Times SmolLM2-135M in Ciklo and in `transformers` with `peft`: generation and fine-tuning."""

import argparse
import contextlib
import json
import pathlib
import statistics
import subprocess
import time

import numpy as np

from benchmarks import timing
from benchmarks.peers import install
from ciklo.executors import process

_KEY, _MODEL, _LENGTH, _NEW_TOKENS = 'lm.llama.SmolLm2', 'HuggingFaceTB/SmolLM2-135M', 512, 32
_TIMED_SECONDS = 20


def _Generation(python: str, data_dir: str, batch: int, rounds: int, compiled: bool) -> None:
  process.ImportTensorFlow()
  from ciklo import model_registry
  from ciklo.executors import driver
  from ciklo.executors.engine import options

  own = f'input.batch_size : {batch}; task.search.max_new_tokens : {_NEW_TOKENS}'
  experiment = model_registry.GetExperiment(_KEY, own, '', data_dir)
  text = pathlib.Path(data_dir, 'input.txt').read_text()[: 8 * batch * _LENGTH]
  [ids] = experiment.Task('Dev').Instantiate().input.prepared_tokenizer.Encode([text])
  ids = np.int32(ids[: batch * _LENGTH]).reshape(batch, _LENGTH)
  prompts = {'ids': ids, 'labels': np.roll(ids, -1, 1), 'prompt_length': [_LENGTH - 1] * batch}
  command, pipe = [python, timing.FOLDER / 'llama_peer.py', 'generate', _MODEL], subprocess.PIPE
  pipes, seconds = {'stdin': pipe, 'stdout': pipe, 'stderr': subprocess.DEVNULL}, []
  form = options.Options(options.LoopForm.XLA if compiled else None)
  with driver.Driver(experiment, options=form) as running, timing.Started(command, **pipes) as peer:
    for _ in range(1 + rounds):
      print(json.dumps(ids.tolist()), file=peer.stdin, flush=True)
      other, wanted = json.loads(peer.stdout.readline())
      time.sleep(0.5)  # Its threads spin for a while.
      start = time.perf_counter()
      found = running.Predict(prompts)['ids'][:, : _LENGTH + _NEW_TOKENS]
      seconds.append([time.perf_counter() - start, other])
      if found.tolist() != wanted:
        raise SystemExit('The outputs differ.')
  own, other = np.transpose(seconds[1:]) * 1000
  print(
    f'generation, batch {batch}: Ciklo {timing.Spread(own)} ms, transformers '
    f'{timing.Spread(other)} ms, ratio {statistics.median(other / own):.2f}',
    flush=True,
  )


def _Tuned(command: list[str]) -> tuple[float, float, float]:
  """Returns the steps a second, the peak of memory, and the seconds to the first step."""
  with contextlib.closing(timing.Steps(command)) as steps:
    first, start = next(steps), next(steps)
    end = next(x for x in steps if x.seconds > start.seconds + _TIMED_SECONDS)
    rate = (end.step - start.step) / (end.seconds - start.seconds)
    return rate, timing.Mib(end.pid, 'VmHWM'), first.seconds


def _FineTuning(python: str, data_dir: str, batch: int, rank: int, rounds: int) -> None:
  overrides = f'input.batch_size : {batch}; train.lora.rank : {rank}'
  overrides += "; task.body.remat : 'none'" * bool(rank)  # As ChatLora has it.
  own = [f'--model={_KEY}', f'--data_dir={data_dir}', f'--model_params_override={overrides}']
  other = [_MODEL, f'--batch={batch}', f'--length={_LENGTH}', f'--rank={rank}']
  commands = {
    'Ciklo': [*timing.TRAINER, *own],  # This also builds what evaluates and decodes.
    'Ciklo, --job=trainer': [*timing.TRAINER, '--job=trainer', *own],
    'transformers': [python, str(timing.FOLDER / 'peers/tune_torch.py'), *other],
  }
  runs = np.array([list(map(_Tuned, commands.values())) for _ in range(rounds)])
  for name, (rates, peaks, starts) in zip(commands, runs.transpose(1, 2, 0), strict=True):
    print(
      f'rank {rank}, batch {batch}, {name}: {timing.Spread(rates * batch * _LENGTH)} tokens/s, '
      f'{timing.Spread(peaks)} MiB, first step after {timing.Spread(starts)} s',
      flush=True,
    )


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('peers', metavar='DIR', help='where the peers are installed')
  parser.add_argument('what', choices=['generation', 'tuning'])
  parser.add_argument('--data_dir', required=True, help='the folder with input.txt')
  parser.add_argument('--batch', type=int, default=1, help='rows of 512 tokens')
  parser.add_argument('--rounds', type=int, default=3, help='alternating runs of each')
  parser.add_argument('--compiled', action='store_true', help='generates with --loop_form=xla')
  args = parser.parse_args()
  if args.compiled and args.what != 'generation':
    parser.error('--compiled is for generation.')
  python = install.Python(args.peers, 'torch')
  if args.what == 'generation':
    return _Generation(python, args.data_dir, args.batch, args.rounds, args.compiled)
  for rank in (0, 16):
    _FineTuning(python, args.data_dir, args.batch, rank, args.rounds)


if __name__ == '__main__':
  Main()
