"""Small recognisers for the audio in `--data_dir`, sized for CMU's AN4: 37 minutes of speech."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.task import base_model_params
from ciklo.core.task import program
from ciklo.core.text import subwords
from ciklo.params import recipes
from ciklo.tasks.asr import ctc
from ciklo.tasks.asr import inputs
from ciklo.tasks.asr import las
from ciklo.tasks.asr import transducer


class _Base(base_model_params.SingleTaskModelParams):
  def Train(self) -> hyperparams.Params:
    return self._Input('train').Set(batch_size=16, num_buckets=8)

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev')

  def Test(self) -> hyperparams.Params:
    return self._Input('test')

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', 500, ['Dev'], 0, -1)

  def _Input(self, split: str) -> hyperparams.Params:
    tokenizer = subwords.SentencePieceTokenizer.Params().Set(vocab_size=128)
    p = inputs.SpeechInput.Params()
    return p.Set(split=split, batch_size=16, num_buckets=4, tokenizer=tokenizer)

  def _Trained(self, p: hyperparams.Params, steps: int) -> hyperparams.Params:
    p.encoder.frontend.Set(num_bins=40, fft_overdrive=False, noise_scale=0.0)
    p.encoder.specaugment.Set(
      freq_mask_max_bins=8,
      freq_mask_count=2,
      time_mask_max_frames=12,
      time_mask_count=6,
      time_masks_per_frame=0.01,
      time_mask_max_ratio=0.2,
    )
    p.encoder.encoder.Set(model_dim=96, num_layers=4, hidden_dim=256)
    return recipes.CosineAdam(p.Set(name='asr'), 3e-3, steps)


@model_registry.RegisterSingleTaskModel
class Ctc(_Base):
  """A Conformer with CTC, decoded greedily."""

  def Task(self) -> hyperparams.Params:
    return self._Trained(ctc.Ctc.Params(), 3000)


@model_registry.RegisterSingleTaskModel
class Las(_Base):
  """A Conformer and an attending decoder, with a joint CTC loss and beam search."""

  def Task(self) -> hyperparams.Params:
    return self._Trained(las.Las.Params(), 3000)


@model_registry.RegisterSingleTaskModel
class Transducer(_Base):
  """A streaming Conformer with the RNN-T loss."""

  def Task(self) -> hyperparams.Params:
    return self._Trained(transducer.Transducer.Params(), 3000)
