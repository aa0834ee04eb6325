"""A dense model of Fashion-MNIST, alone and taught. `--data_dir` holds the four idx files."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.task import distillation
from ciklo.params.image import fashion_small


@model_registry.RegisterSingleTaskModel
class Alone(fashion_small.ConvNet):
  """One hidden layer and no convolutions, trained on the labels alone."""

  STEPS = 7000

  def Task(self) -> hyperparams.Params:
    p = super().Task().Set(name='student', label_smoothing=0.1)
    p.encoder.Set(channels=[], pool_sizes=[], hidden_dim=128, dropout_prob=0.0)
    p.train.Set(learning_rate=4e-3, tpu_steps_per_loop=self.STEPS)
    return p


@model_registry.RegisterSingleTaskModel
class Student(Alone):
  """The same for as many steps, taught by the run that task.teacher_run names."""

  def Task(self) -> hyperparams.Params:
    student = super().Task().Set(label_smoothing=0.0)
    p = distillation.DistillationTask.Around(student, fashion_small.ConvNet().Task())
    p.distillation_loss_weight.value = 0.7
    return p.Set(name='distilled', temperature=2.0)
