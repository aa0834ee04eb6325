"""Pretrained GPT-2, fine-tuned on `input.txt` in `--data_dir`. This needs the extra `hub`."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.text import hub
from ciklo.params import recipes
from ciklo.params.lm import shakespeare
from ciklo.tasks.lm import gpt2


@model_registry.RegisterSingleTaskModel
class DistilGpt2(shakespeare.Transformer):
  """DistilGPT2 (Hugging Face, 2019), which is downloaded unless task.pretrained is a folder."""

  SIZES_OF = 'distilbert/distilgpt2'

  def Prompts(self) -> hyperparams.Params:
    return super().Prompts().Set(prepend_sos=False)

  def Task(self) -> hyperparams.Params:
    p = gpt2.Gpt2.Params().Set(pretrained=self.SIZES_OF)
    p.body.Set(
      model_dim=768,
      hidden_dim=3072,
      num_heads=12,
      num_layers=6,
      max_positions=1024,
      dropout_prob=0.1,
    )
    p.search.Set(method='greedy', max_length=64)
    p.eval.decoder_samples_per_summary = 4
    p.train.save_max_to_keep = 2
    return recipes.CosineAdam(p, 1e-4, 100)

  def _Text(self) -> hyperparams.Params:
    tokenizer = hub.HubTokenizer.Params().Set(
      vocab_size=50257, target_sos_id=50256, target_eos_id=50256
    )
    return super()._Text().Set(tokenizer=tokenizer, batch_size=2, sequence_length=128)
