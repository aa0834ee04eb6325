"""Translation in 8 bits. `--data_dir` holds the raw text files of Multi30k."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.params.mt import multi30k


@model_registry.RegisterSingleTaskModel
class Multi30k(multi30k.Transformer):
  """`mt.multi30k.Transformer`, whose last third trains with weights and their inputs rounded."""

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.train.quantize.Set(bits=8, start_step=self.STEPS * 2 // 3)
    return p
