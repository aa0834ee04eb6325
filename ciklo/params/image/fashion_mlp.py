"""A model of Fashion-MNIST that trains in seconds, for sweeps. `--data_dir` holds the idx files."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.task import program
from ciklo.params.image import digits
from ciklo.params.image import mnist


@model_registry.RegisterSingleTaskModel
class Mlp(mnist.IdxData):
  """The digits' MLP on Fashion-MNIST, with the settings that it has there."""

  def Task(self) -> hyperparams.Params:
    return digits.Mlp().Task().Set(input_dim=28 * 28)

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', 250, ['Dev'], -1)
