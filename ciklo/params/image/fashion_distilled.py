"""A tiny model of Fashion-MNIST, alone and taught. `--data_dir` holds the four idx files."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.task import distillation
from ciklo.params.image import fashion_small


@model_registry.RegisterSingleTaskModel
class Alone(fashion_small.ConvNet):
  """An eighth of the weights of `fashion_small.ConvNet`, trained on the labels alone."""

  def Task(self) -> hyperparams.Params:
    p = super().Task().Set(name='student')
    p.encoder.Set(channels=[8, 16], hidden_dim=32, dropout_prob=0.0)
    return p


@model_registry.RegisterSingleTaskModel
class Student(Alone):
  """The same for as many steps, taught by the run that task.teacher_run names."""

  def Task(self) -> hyperparams.Params:
    p = distillation.DistillationTask.Around(super().Task(), fashion_small.ConvNet().Task())
    return p.Set(name='distilled', temperature=2.0)
