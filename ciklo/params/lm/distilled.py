"""A small language model that learns from a pretrained one. This needs the extra `hub`."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.task import distillation
from ciklo.params import recipes
from ciklo.params.lm import llama
from ciklo.params.lm import shakespeare


@model_registry.RegisterSingleTaskModel
class FromSmolLm2(llama.SmolLm2):
  """4 layers of width 128 on `input.txt`, taught by SmolLM2 or by task.teacher.pretrained."""

  def Task(self) -> hyperparams.Params:
    student = shakespeare.Transformer().Task().Set(inference_prepends_sos=None)
    student.search.max_length = 64
    student.eval.decoder_samples_per_summary = 4
    p = distillation.DistillationTask.Around(student, teacher=super().Task())
    p.teacher.body.remat = 'none'
    p.distillation_loss_weight.value = 0.5
    return recipes.CosineAdam(p, 3e-3, 1000)

  def _Text(self) -> hyperparams.Params:
    return super()._Text().Set(batch_size=8, sequence_length=64)
