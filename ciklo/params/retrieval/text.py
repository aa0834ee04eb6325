"""Retrieval on your own pairs: `--data_dir` holds train, dev and test, each .src and .tgt."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.inputs import sequence_input
from ciklo.core.task import base_model_params
from ciklo.core.task import program
from ciklo.params import recipes
from ciklo.tasks.retrieval import dual_encoder
from ciklo.tasks.retrieval import text_encoder


@model_registry.RegisterSingleTaskModel
class DualEncoder(base_model_params.SingleTaskModelParams):
  """A small dual encoder for any pairs of short texts."""

  FILES = ('{split}.src', '{split}.tgt')
  SPLITS = ('train', 'dev', 'test')
  ROW_LENGTH = 128
  STEPS = 2000

  def Train(self) -> hyperparams.Params:
    return self._Input(self.SPLITS[0])

  def Dev(self) -> hyperparams.Params:
    return self._Input(self.SPLITS[1])

  def Test(self) -> hyperparams.Params:
    return self._Input(self.SPLITS[2])

  def Task(self) -> hyperparams.Params:
    p = dual_encoder.DualEncoder.Params().Set(name='retrieval', share_encoder=True)
    p.Set(initial_temperature=0.1, margin=0.1)
    # On 29,000 pairs, the plain mean of the embeddings learns faster than a Transformer layer.
    p.encoder = text_encoder.TextEncoder.Params().Set(num_layers=0, model_dim=256, dropout_prob=0.3)
    p.encoder_configs = {
      name: dual_encoder.EncoderConfig().Set(input_features=name)
      for name in sequence_input.PairInput.COLUMNS
    }
    return recipes.CosineAdam(p, 1e-2, self.STEPS)

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', 1000, ['Dev'], 0, -1)

  def _Input(self, split: str) -> hyperparams.Params:
    p = sequence_input.PairInput.Params().Set(batch_size=128, packed_input=False)
    p.Set(source_max_length=self.ROW_LENGTH, target_max_length=self.ROW_LENGTH)
    p.tokenizer.vocab_size = 5000
    return p.Set(file_pattern=list(self.FILES), split=split)
