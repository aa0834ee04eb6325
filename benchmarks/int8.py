"""Exports runs in float and in int8, as SavedModels and for LiteRT, and scores each export."""

import argparse
import pathlib
import statistics
import tempfile
import time

from ciklo.executors import process

_BATCH_SIZE = 50


def _Data(logdir: str, dataset: str):
  """Returns the name of the score, the input, and a function from the outputs to the score."""
  import numpy as np

  from ciklo import model_registry
  from ciklo.core.base import cluster_factory
  from ciklo.core.text import scores

  experiment = model_registry.GetExperimentOfRun(logdir)
  with cluster_factory.Cluster(True, logdir=logdir):
    generator = experiment.Input(experiment.DatasetName(dataset)).Instantiate()
    rows = generator.ReadExamples(np.arange(generator.NumExamples()))
  if 'image' in rows:
    images = rows.image / np.float32(255) if rows.image.dtype == np.uint8 else rows.image
    return 'accuracy', ('image', images, 'guess'), lambda x: 100 * np.mean(x == rows.label)
  if 'bleu_tokenizer' not in experiment.task:
    raise SystemExit(f'{logdir} is a run of neither an image classifier nor a translation model.')

  def Bleu(hypotheses) -> float:
    metric = scores.Bleu(experiment.task.bleu_tokenizer)
    for reference, hypothesis in zip(rows.tgt.text, hypotheses, strict=True):
      metric.Update(reference.decode(), hypothesis.decode())
    return metric.value

  return 'BLEU', ('text', rows.src.text, 'hypothesis'), Bleu


def Measure(logdir: str, dataset: str):
  """Yields each export's label, score, bytes on disk and seconds for the data set."""
  import numpy as np

  from ciklo import predictor

  name, (key, inputs, output), score = _Data(logdir, dataset)
  print(f'{logdir}: {name} on {len(inputs):,} examples of {dataset}', flush=True)
  for label, options in {
    'SavedModel, float': predictor.ExportOptions(),
    'SavedModel, --int8': predictor.ExportOptions(int8=True),
    'LiteRT, float': predictor.LiteRtOptions(),
    'LiteRT, --int8=weights': predictor.LiteRtOptions(int8='weights'),
    'LiteRT, --int8': predictor.LiteRtOptions(int8='all'),
  }.items():
    with tempfile.TemporaryDirectory() as folder:
      predictor.Export(logdir, folder, options=options)
      served, start = predictor.Predictor(folder), time.process_time()
      batches = (inputs[i : i + _BATCH_SIZE] for i in range(0, len(inputs), _BATCH_SIZE))
      found = np.concatenate([served.PredictWithNotices({key: x})[0][output] for x in batches])
      seconds = time.process_time() - start
      own = (x for x in pathlib.Path(folder).rglob('*') if 'assets.extra' not in x.parts)
      yield label, score(found), sum(x.stat().st_size for x in own if x.is_file()), seconds


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('logdirs', nargs='+', metavar='DIR', help='several give a mean and a range')
  parser.add_argument('--dataset', default='test', help='the data set to score')
  args = parser.parse_args()
  process.ImportTensorFlow()
  changes: dict[str, list[float]] = {}
  for logdir in args.logdirs:
    first = None
    for label, score, size, seconds in Measure(logdir, args.dataset):
      first = first or (score, size)
      changes.setdefault(label, []).append(score - first[0])
      print(
        f'  {label:24} {score:6.2f} ({score - first[0]:+.2f}) {size:12,} bytes '
        f'({size / first[1]:4.0%}) {seconds:6.1f} s of CPU',
        flush=True,
      )
  for label, x in changes.items() if len(args.logdirs) > 1 else ():
    print(f'{label:26} {statistics.mean(x):+.2f} on average, from {min(x):+.2f} to {max(x):+.2f}')


if __name__ == '__main__':
  Main()
