"""The suites of the tasks go through registered experiments, so nothing may lie outside those."""

from ciklo import model_registry
from ciklo.core import base_input_generator
from ciklo.core import base_model
from tests.support import classes


def test_every_task_and_input_is_part_of_an_experiment():
  used = set()
  for key, cls in model_registry.GetAllRegisteredClasses().items():
    if cls.__module__.startswith('ciklo.'):
      experiment = model_registry.GetExperiment(key)
      used |= {experiment.task.cls, *(p.cls for p in experiment.datasets.values())}
  wanted = classes.Below(base_model.BaseTask, base_input_generator.BaseInputGenerator)
  # `tests/ported` has the inputs that only Lingvo's task files derive from.
  # The tests of speech train on the generated tones.
  assert classes.Missing(wanted, used) == [
    'BaseInputGeneratorFromFiles',
    'BaseSequenceInputGenerator',
    'SyntheticSpeech',
  ]
