"""English and German on Multi30k (Elliott et al., 2016). `--data_dir` holds its raw text files."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.task import base_model_params
from ciklo.core.task import multitask
from ciklo.core.task import program
from ciklo.core.training import task_scheduler
from ciklo.params.mt import text


@model_registry.RegisterSingleTaskModel
class Transformer(text.Transformer):
  """A small Transformer from English to German, on 29,000 image captions."""

  FILES = ('{split}.en', '{split}.de')
  SPLITS = ('train', 'val', 'test_2016_flickr')
  ROW_LENGTH = 64


@model_registry.RegisterSingleTaskModel
class Backwards(Transformer):
  """The same from German to English."""

  FILES = Transformer.FILES[::-1]


@model_registry.RegisterMultiTaskModel
class BothWays(base_model_params.MultiTaskModelParams):
  """Both directions in one such Transformer. Each has only the bias of its logits to itself."""

  def Train(self) -> hyperparams.Params:
    return self._OfEach('Train')

  def Dev(self) -> hyperparams.Params:
    return self._OfEach('Dev')

  def Test(self) -> hyperparams.Params:
    return self._OfEach('Test')

  def Model(self) -> hyperparams.Params:
    p = multitask.RegExSharedVariableModel.Params().Set(task_params=self._OfEach('Task'))
    p.variable_renaming_rules = [(r'\w+/mt/(?!.*softmax/bias)(.*)', 'shared/%s')]
    p.task_schedule = task_scheduler.RoundRobinScheduler.Params().Set(tasks=['en_de', 'de_en'])
    # So each direction has the steps and the rates that it has alone.
    p.Set(share_vocabulary=True, task_global_step=True)
    p.train.Set(max_steps=2 * Transformer.STEPS, save_interval_steps=1000)
    for _, task in p.task_params.IterParams():
      task.train.max_steps = p.train.max_steps
    return p

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', 2000, ['Dev'], 0, -1)

  def _OfEach(self, method: str) -> hyperparams.Params:
    p = hyperparams.Params()
    for name, alone in (('en_de', Transformer), ('de_en', Backwards)):
      p.Define(name, getattr(alone(), method)(), f'That of {alone.__name__}.')
    return p
