"""A small model of Fashion-MNIST, and smaller ones. `--data_dir` holds the four idx files."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.training import schedule
from ciklo.params.image import fashion_mnist
from ciklo.params.image import mnist
from ciklo.tasks.image import classifier
from ciklo.tasks.image import convnet


@model_registry.RegisterSingleTaskModel
class ConvNet(mnist.IdxData):
  """Two small convolutions and a dense layer on Fashion-MNIST."""

  STEPS = 3500

  def Task(self) -> hyperparams.Params:
    p = classifier.Classifier.Params().Set(name='convnet', label_smoothing=0.05)
    p.class_names = list(fashion_mnist.CLASS_NAMES)
    p.encoder = convnet.ConvNet.Params().Set(
      channels=[16, 32], filter_size=3, hidden_dim=128, dropout_prob=0.1
    )
    p.train.Set(
      learning_rate=5e-3,
      lr_schedule=schedule.LinearRampupCosineSchedule.Params().Set(
        warmup_steps=100, total_steps=self.STEPS, initial_value=1.0, final_value=0.01
      ),
      max_steps=self.STEPS,
      tpu_steps_per_loop=self.STEPS // 2,
    )
    return p


@model_registry.RegisterSingleTaskModel
class Quantised(ConvNet):
  """The same, trained with weights and activations of 8 bits."""

  def Task(self) -> hyperparams.Params:
    return super().Task().Set(**{'train.quantize.bits': 8})


@model_registry.RegisterSingleTaskModel
class Pruned(ConvNet):
  """The same, with 80% of all its weights removed as it trains."""

  def Task(self) -> hyperparams.Params:
    p, begin, end = super().Task(), self.STEPS // 7, self.STEPS * 4 // 7
    p.train.pruned_weights = 'conv1|fc|softmax'  # The first filter has only 144 values.
    p.train.pruning_hparams_dict = {
      'target_sparsity': 0.81,  # Of the dense layer, which has 97% of the weights.
      'weight_sparsity_map': ['conv1|softmax:0.5'],
      'begin_pruning_step': begin,
      'end_pruning_step': end,
      'pruning_frequency': 50,
      'sparsity_function_begin_step': begin,
      'sparsity_function_end_step': end,
    }
    return p
