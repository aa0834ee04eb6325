"""Describes an experiment without running it."""

import tensorflow as tf

from ciklo.core.model import model_analysis
from ciklo.core.state import as_eager
from ciklo.core.state import variables
from ciklo.core.task import experiment as experiment_lib


def Describe(experiment: experiment_lib.Experiment, topic: str) -> str:
  """Returns its 'params', its 'model' by layer, or the data sets of an 'evaler' or 'decoder'."""
  if topic == 'params':
    return experiment.params.ToText().rstrip('\n')
  if topic == 'model':
    experiment.Validate()
    graph = tf.Graph()
    with graph.as_default(), variables.Store(graph).Scope(), as_eager.Scope():
      task = experiment.Task(experiment.training_sets[0]).Instantiate()
      return model_analysis.Table(task.parent if experiment.task_names else task).rstrip('\n')
  usable = (
    name
    for name in experiment.datasets
    if topic == 'evaler' or experiment_lib.Decodes(experiment.TaskOf(name))
  )
  return ';'.join(sorted(name.lower() for name in usable))
