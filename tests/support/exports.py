"""Decodes with an experiment and exports it, without training it."""

import contextlib

from ciklo import model_registry
from ciklo import predictor
from ciklo.core import program
from ciklo.core.state import variables
from ciklo.executors import driver
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import logdir


@contextlib.contextmanager
def Exported(key, overrides, folder, data=True):
  """Yields the decoder's input, its records and the predictor, for weights that are not trained."""
  experiment = model_registry.GetExperiment(key, overrides, data_dir=str(folder) * data)
  experiment.FollowPretrained()
  search = experiment.task.search if 'search' in experiment.task else ()
  if 'length_normalization' in search and search.method == 'beam':
    search.length_normalization = 4.0  # Or else it would end at once.
  run, records = logdir.LogDir(f'{folder}/run'), []
  run.RecordParams(experiment, '', 0)
  with driver.Driver(experiment, logdir=run.path) as own:
    if 'pretrained' in experiment.task and experiment.task.pretrained:
      own.Values()  # A scorer alone starts from random weights.
    dataset = next(x for x in ('Prompts', 'Dev', 'Test') if x in experiment.datasets)
    scorer = own.Scorer(
      program.DecodeProgram if experiment.decodes else program.EvalProgram, dataset
    )
    scorer.Run(0, records.append)
    names = [k for k, v in own.runtime.store.by_name.items() if not variables.IsPerReplica(v)]
    checkpoints.Folder(run.train).Save(0, own.runtime.state.Read(names))
    yield scorer.task.input, records, predictor.Predictor(run.path)
