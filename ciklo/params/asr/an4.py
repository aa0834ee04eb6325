"""Small recognisers for the audio in `--data_dir`, sized for CMU's AN4: 37 minutes of speech."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.layers import normalization
from ciklo.core.task import base_model_params
from ciklo.core.task import program
from ciklo.core.text import subwords
from ciklo.core.training import muon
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
    return program.SimpleProgramScheduleForTask('Train', 250, ['Dev'], 0, -1)

  def _Input(self, split: str) -> hyperparams.Params:
    tokenizer = subwords.SentencePieceTokenizer.Params().Set(vocab_size=128)
    p = inputs.SpeechInput.Params()
    return p.Set(split=split, batch_size=16, num_buckets=4, tokenizer=tokenizer)

  def _Trained(self, p: hyperparams.Params, steps: int) -> hyperparams.Params:
    p.encoder.speed.speeds = [0.88, 0.94, 1.0, 1.06, 1.12]
    p.encoder.frontend.Set(num_bins=40, fft_overdrive=False, noise_scale=0.0)
    p.encoder.specaugment.Set(
      freq_mask_max_bins=10,
      freq_mask_count=2,
      time_mask_max_frames=12,
      time_mask_count=12,
      time_masks_per_frame=0.02,
      time_mask_max_ratio=0.2,
    )
    encoder = p.encoder.encoder.Set(model_dim=96, num_layers=4, hidden_dim=256, kernel_size=9)
    encoder.subsampler.Set(stride=8, channels=[16, 32, 32])
    norm = normalization.BatchNormLayer.Params().Set(decay=0.97)
    encoder.layer_tpl.lconv_tpl.conv_norm_layer_tpl = norm
    p = recipes.CosineAdam(p.Set(name='asr'), 5e-3, steps)
    p.train.optimizer = muon.Muon.Params().Set(
      beta2=0.99, epsilon=1e-8, weight_decay=0.05, adamw_pattern='depthwise'
    )
    return p


@model_registry.RegisterSingleTaskModel
class Ctc(_Base):
  """A Conformer with CTC, decoded greedily."""

  def Task(self) -> hyperparams.Params:
    return self._Trained(ctc.Ctc.Params(), 3000)


@model_registry.RegisterSingleTaskModel
class Las(_Base):
  """A Conformer and an attending decoder, with a joint CTC loss and beam search."""

  def Task(self) -> hyperparams.Params:
    p = las.Las.Params()
    p.decoder.attention.max_move = 16
    p.encoder.encoder.dropout_prob = 0.2
    p.encoder.specaugment.Set(
      freq_warp_max_bins=3, time_warp_max_frames=20, time_warp_max_ratio=0.1
    )
    self._Trained(p, 7000).train.optimizer.weight_decay = 0.15
    return p


@model_registry.RegisterSingleTaskModel
class Transducer(_Base):
  """A streaming Conformer with the RNN-T loss."""

  def Task(self) -> hyperparams.Params:
    p = transducer.Transducer.Params().Set(joint_dim=128, ctc_weight=0.5)
    p.encoder.tail_frames, p.encoder.encoder.left_context, p.decoder.context = 32, 16, 2
    self._Trained(p, 3500).train.optimizer.weight_decay = 0.1
    return p
