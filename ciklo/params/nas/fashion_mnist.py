"""Architecture search on Fashion-MNIST. `--data_dir` holds its four idx files."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.training import schedule
from ciklo.params.image import fashion_mnist
from ciklo.params.image import mnist
from ciklo.params.nas import digits
from ciklo.tasks.nas import operations


@model_registry.RegisterSingleTaskModel
class Search(mnist.IdxData):
  """Searches four edges with six candidates each, on Fashion-MNIST."""

  def Task(self) -> hyperparams.Params:
    p = digits.SearchTask(1000).Set(class_names=list(fashion_mnist.CLASS_NAMES))
    p.encoder.strides = [2, 2]
    return p


@model_registry.RegisterSingleTaskModel
class BudgetSearch(mnist.IdxData):
  """Searches five residual edges at three resolutions for the best use of `task.cost_budget`."""

  def Train(self) -> hyperparams.Params:
    return super().Train().Set(batch_size=64)

  def Task(self) -> hyperparams.Params:
    waiting = schedule.PiecewiseConstantSchedule.Params().Set(boundaries=[250], values=[0.0, 1.0])
    # Less than one pass, so the gates learn from images that the weights have never seen.
    p = digits.SearchTask(500).Set(class_names=list(fashion_mnist.CLASS_NAMES), cost_budget=200_000)
    p.encoder.Set(channels=[8, 16, 32], strides=[2, 2, 2], chain_lengths=[1, 2, 2])
    p.encoder.Set(pool_between_stages=True, candidates=operations.Residual())
    # At first the gates stay even, so that no candidate is judged before it has learned anything.
    p.gate_learner.Set(learning_rate=0.05, lr_schedule=waiting)
    p.encoder.gates.Set(hard=True, temperature=schedule.Constant.Params(), binary_loss_weight=0.0)
    return p
