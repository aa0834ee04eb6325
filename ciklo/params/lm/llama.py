"""SmolLM2 (Ben Allal et al., 2025), or any model of its family that task.pretrained names.

These need the extra `hub`.
"""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.text import hub
from ciklo.params import recipes
from ciklo.params.lm import shakespeare
from ciklo.tasks.lm import llama
from ciklo.tasks.lm import llama_config

# Both models of 135M weights. With these, no tool has to download one to know its sizes.
_CONFIG = {
  'model_type': 'llama',
  'hidden_size': 576,
  'intermediate_size': 1536,
  'num_hidden_layers': 30,
  'num_attention_heads': 9,
  'num_key_value_heads': 3,
  'max_position_embeddings': 8192,
  'rms_norm_eps': 1e-5,
  'rope_theta': 100_000,
  'tie_word_embeddings': True,
  'vocab_size': 49152,
}


def _Tokenizer(start: int, end: int) -> hyperparams.Params:
  return hub.HubTokenizer.Params().Set(
    vocab_size=_CONFIG['vocab_size'], target_sos_id=start, target_eos_id=end
  )


def _Task(p: hyperparams.Params, model: str, rate: float, steps: int) -> hyperparams.Params:
  p = llama_config.Apply(p.Set(pretrained=model), _CONFIG)
  p.train.save_max_to_keep = 2
  return recipes.CosineAdam(p, rate, steps)


@model_registry.RegisterSingleTaskModel
class SmolLm2(shakespeare.Transformer):
  """Trains all weights on `input.txt` in `--data_dir`."""

  SIZES_OF = 'HuggingFaceTB/SmolLM2-135M'

  def Prompts(self) -> hyperparams.Params:
    return super().Prompts().Set(prepend_sos=False)

  def Task(self) -> hyperparams.Params:
    p = _Task(llama.Llama.Params(), self.SIZES_OF, 1e-4, 100)
    p.eval.decoder_samples_per_summary = 4
    return p

  def _Text(self) -> hyperparams.Params:
    return super()._Text().Set(tokenizer=_Tokenizer(0, 0), batch_size=1, sequence_length=512)
