"""Language models that no single device holds, on made-up data."""

import tensorflow as tf

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.layers.attention import sublayers
from ciklo.core.state import weight_init
from ciklo.core.task import base_model_params
from ciklo.core.task import program
from ciklo.params import recipes
from ciklo.tasks.lm import language_model
from ciklo.tasks.lm import synthetic


class _Large(base_model_params.SingleTaskModelParams):
  MESH: str
  LAYERS: int
  WIDTH: int
  HEADS: int
  BATCH, LENGTH, VOCABULARY = 2, 2048, 32_768

  def Train(self) -> hyperparams.Params:
    p = synthetic.CountingInput.Params().Set(batch_size=self.BATCH, sequence_length=self.LENGTH)
    p.tokenizer.vocab_size = self.VOCABULARY
    return p

  def Dev(self) -> hyperparams.Params:
    _, end = self.Train().rows
    return self.Train().Set(rows=(end, end + 8 * self.BATCH))

  def Task(self) -> hyperparams.Params:
    p = language_model.LanguageModel.Params()
    p.Set(
      params_init=weight_init.WeightInit.Gaussian(0.4 * self.WIDTH**-0.5), fprop_dtype=tf.bfloat16
    )
    p.body.Set(num_layers=self.LAYERS, model_dim=self.WIDTH, hidden_dim=4 * self.WIDTH)
    p.body.Set(num_heads=self.HEADS, stacked=True, remat='blocks')
    p.train.mesh = self.MESH
    return recipes.CosineAdam(p, 1e-4, 1000)

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', 100, ['Dev'], -1, 0)


@model_registry.RegisterSingleTaskModel
class Dense500M(_Large):
  """24 layers of width 1,280, on rows so short that a CPU takes a step in seconds."""

  MESH, LAYERS, WIDTH, HEADS = 'fsdp=2', 24, 1280, 20
  BATCH, LENGTH = 1, 32

  def Task(self) -> hyperparams.Params:
    return super().Task().Set(fprop_dtype=None)


@model_registry.RegisterSingleTaskModel
class Dense8B(_Large):
  """40 layers of width 4,096, for 16 devices."""

  MESH, LAYERS, WIDTH, HEADS = 'fsdp=16', 40, 4096, 32


@model_registry.RegisterSingleTaskModel
class Dense175B(_Large):
  """96 layers of width 12,288, for 1,024 devices."""

  MESH, LAYERS, WIDTH, HEADS = 'fsdp=128,model=8', 96, 12_288, 96
  VOCABULARY = 51_200


@model_registry.RegisterSingleTaskModel
class Moe64B(_Large):
  """30 layers of width 2,048 with 64 experts each, for 256 devices."""

  MESH, LAYERS, WIDTH, HEADS = 'fsdp=4,expert=64', 30, 2048, 16
  BATCH = 64  # A row for each device of a replica.

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.body.layer_tpl.tr_fflayer_tpl = block = sublayers.TransformerMoeLayer.Params()
    block.fflayer_tpl.Set(num_experts=64, eval_capacity_factor=2.0)
    return p
