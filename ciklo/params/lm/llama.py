"""SmolLM2 (Ben Allal et al., 2025), or any model of its family that task.pretrained names.

These need the extra `hub`.
"""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.task import base_model_params
from ciklo.core.task import program
from ciklo.core.text import hub
from ciklo.params import recipes
from ciklo.params.lm import shakespeare
from ciklo.tasks.lm import chat
from ciklo.tasks.lm import conversations
from ciklo.tasks.lm import llama
from ciklo.tasks.lm import llama_config
from ciklo.tasks.lm import preference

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
    vocab_size=_CONFIG['vocab_size'],
    target_sos_id=start,
    target_eos_id=end,
    split_special_tokens=True,
  )


def _Task(
  p: hyperparams.Params, model: str, rate: float, steps: int, rank: int = 0
) -> hyperparams.Params:
  p = llama_config.Apply(p.Set(pretrained=model), _CONFIG)
  # With adapters there is memory to spare, and nothing has to be computed again.
  p.body.Set(stacked=True, remat='none' if rank else 'keep_products')
  p.train.save_max_to_keep, p.train.lora.rank = 2, rank
  return recipes.CosineAdam(p, rate, steps)


@model_registry.RegisterSingleTaskModel
class SmolLm2(shakespeare.Transformer):
  """Trains all weights on `input.txt` in `--data_dir`."""

  SIZES_OF = 'HuggingFaceTB/SmolLM2-135M'

  def Prompts(self) -> hyperparams.Params:
    return super().Prompts().Set(prepend_sos=None)

  def Task(self) -> hyperparams.Params:
    p = _Task(llama.Llama.Params(), self.SIZES_OF, 1e-4, 100)
    p.eval.decoder_samples_per_summary = 4
    return p

  def _Text(self) -> hyperparams.Params:
    return super()._Text().Set(tokenizer=_Tokenizer(0, 0), batch_size=1, sequence_length=512)


@model_registry.RegisterSingleTaskModel
class Chat(base_model_params.SingleTaskModelParams):
  """Trains all weights on the assistant's tokens in `train.jsonl`; also reads dev and test."""

  SIZES_OF = 'HuggingFaceTB/SmolLM2-135M-Instruct'

  def Train(self) -> hyperparams.Params:
    return self._Input().Set(split='train', tokenizer=_Tokenizer(1, 2))

  def Dev(self) -> hyperparams.Params:
    return self.Train().Set(split='dev', batch_size=8)

  def Test(self) -> hyperparams.Params:
    return self.Dev().Set(split='test')

  def Task(self) -> hyperparams.Params:
    return _Task(chat.Chat.Params(), self.SIZES_OF, 5e-5, 250)

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', 250, ['Dev'], -1, 0)

  def _Input(self) -> hyperparams.Params:
    return conversations.ChatInput.Params().Set(batch_size=1)


@model_registry.RegisterSingleTaskModel
class ChatLora(Chat):
  """The same with adapters of rank 16 on all projections, and the weights frozen."""

  def Task(self) -> hyperparams.Params:
    return _Task(chat.Chat.Params(), self.SIZES_OF, 1e-3, 250, rank=16)


@model_registry.RegisterSingleTaskModel
class Dpo(Chat):
  """Trains such adapters to prefer each row's `chosen` answer to its `rejected` one."""

  def Task(self) -> hyperparams.Params:
    return _Task(preference.Dpo.Params(), self.SIZES_OF, 5e-5, 250, rank=16)

  def _Input(self) -> hyperparams.Params:
    return conversations.PreferenceInput.Params().Set(batch_size=2, sequence_length=256)
