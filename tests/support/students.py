"""Small teachers and students."""

from ciklo import model_registry
from ciklo.core import distillation_task
from ciklo.core import schedule
from ciklo.params.image import digits
from ciklo.params.lm import llama
from ciklo.params.lm import shakespeare
from ciklo.params.mt import text
from ciklo.tasks.image import mixing
from tests.support import toys

Around = distillation_task.DistillationTask.Around


class Tagger(toys.Tagger):
  def LogitWeights(self, batch):
    return (1 - batch.padding) * batch.weight[:, None]


@model_registry.RegisterSingleTaskModel
class Toy(toys.Toy):
  """The teacher's share falls from 0.9 to 0.5 in 40 steps."""

  def Task(self):
    p = Around(super().Task().Set(cls=Tagger, name='pupil', width=4, keep_prob=0.9))
    p.distillation_loss_weight = schedule.LinearSchedule.Params().Set(
      start=(0, 0.9), limit=(40, 0.5)
    )
    return p.Set(temperature=2.0)


@model_registry.RegisterSingleTaskModel
class Digits(digits.ConvNet):
  def Task(self):
    p = super().Task().Set(batch_transforms=[mixing.MixupCutMix.Params()])
    p.encoder.Set(channels=[2, 2], hidden_dim=8, batch_norm=False, dropout_prob=0.0)
    return Around(p, teacher=p)


@model_registry.RegisterSingleTaskModel
class Translation(text.Transformer):
  def Task(self):
    return Around(super().Task())


@model_registry.RegisterSingleTaskModel
class Characters(shakespeare.Transformer):
  def Task(self):
    return Around(super().Task())


@model_registry.RegisterSingleTaskModel
class Llamas(llama.SmolLm2):
  def Task(self):
    return Around(super().Task(), teacher=super().Task())


def OfStudent(overrides):
  """Returns the overrides of a plain task for a student."""
  return overrides.replace('task.', 'task.student.')


def Experiment(name, overrides='', data=''):
  return model_registry.GetExperiment(f'{__name__}.{name}', overrides, '', str(data))
