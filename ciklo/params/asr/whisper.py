"""Whisper, as it is or fine-tuned on `--data_dir`. This needs the extras `hub` and `audio`."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.task import base_model_params
from ciklo.core.task import program
from ciklo.params import recipes
from ciklo.tasks.asr import inputs
from ciklo.tasks.asr import whisper
from ciklo.tasks.asr import whisper_text

_STEPS = 200


@model_registry.RegisterSingleTaskModel
class Tiny(base_model_params.SingleTaskModelParams):
  """The smallest Whisper (Radford et al., 2022), or any other that task.pretrained names."""

  SIZES_OF = 'openai/whisper-tiny'

  def Train(self) -> hyperparams.Params:
    p = inputs.SpeechInput.Params().Set(tokenizer=whisper_text.WhisperTokenizer.Params())
    return p.Set(split='train', batch_size=8, num_buckets=6)

  def Dev(self) -> hyperparams.Params:
    return self.Train().Set(split='dev', num_buckets=2)

  def Test(self) -> hyperparams.Params:
    return self.Dev().Set(split='test')

  def Task(self) -> hyperparams.Params:
    p = whisper.Whisper.Params().Set(name='whisper', pretrained=self.SIZES_OF)
    p.train.save_max_to_keep = 2
    return recipes.CosineAdam(p, 1e-4, _STEPS)

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', _STEPS, ['Dev'], 0, -1)
