"""Sentence compression (Filippova and Altun, 2013), or any CSV of sources and summaries.

`--data_dir` holds the file. Its first rows are the test set, and the next the dev set.
"""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.inputs import sequence_input
from ciklo.core.task import base_model_params
from ciklo.core.task import program
from ciklo.core.text import spans
from ciklo.core.training import optimizer
from ciklo.params import recipes
from ciklo.tasks.summarization import draft_edit
from ciklo.tasks.summarization import draft_refine
from ciklo.tasks.summarization import inputs
from ciklo.tasks.summarization import pointer_generator
from ciklo.tasks.summarization import transformer


class Compression(base_model_params.SingleTaskModelParams):
  """A subclass defines `_Input` and `Task`."""

  BATCH_SIZE = 32

  def Train(self) -> hyperparams.Params:
    return self._Split('train').Set(batch_size=self.BATCH_SIZE)

  def Dev(self) -> hyperparams.Params:
    return self._Split('dev')

  def Test(self) -> hyperparams.Params:
    return self._Split('test')

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', 1000, ['Dev'], -1, -1)

  def _Split(self, split: str) -> hyperparams.Params:
    return self._Input().Set(
      file_pattern='*.csv', columns=['original', 'compressed'], split=split, held_out_rows=1000
    )

  def _Input(self) -> hyperparams.Params:
    raise NotImplementedError


@model_registry.RegisterSingleTaskModel
class Transformer(Compression):
  """The baseline on words, which cannot copy, with label smoothing and two batches an update."""

  BATCH_SIZE = 6

  def Task(self) -> hyperparams.Params:
    p = transformer.Transformer.Params().Set(name='summarizer')
    p.model.Set(model_dim=128, hidden_dim=256, num_encoder_layers=2, num_decoder_layers=2)
    recipes.CosineAdam(p, 3e-3, 5000)
    p.train.optimizer = optimizer.Accumulator.Params().Set(
      optimizer_tpl=p.train.optimizer, accum_steps=2
    )
    return p

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', 2500, ['Dev'], -1, -1)

  def _Input(self) -> hyperparams.Params:
    p = sequence_input.PairInput.Params().Set(tokenizer=spans.PunctuatedTokenizer.Params())
    p.tokenizer.vocab_size = 5000
    return p.Set(batch_size=25, source_max_length=100, target_max_length=40)


@model_registry.RegisterSingleTaskModel
class SubwordTransformer(Transformer):
  """The same on 1,000 pieces of words, from which it learns to spell out those of the source."""

  def _Input(self) -> hyperparams.Params:
    p = sequence_input.PairInput.Params()
    p.tokenizer.vocab_size = 1000
    return p.Set(batch_size=25, source_max_length=160, target_max_length=64)


@model_registry.RegisterSingleTaskModel
class PointerGenerator(Compression):
  """LSTMs that generate 2,000 words and copy any other, with a coverage loss."""

  def Task(self) -> hyperparams.Params:
    p = pointer_generator.PointerGenerator.Params().Set(name='summarizer')
    return recipes.CosineAdam(p, 4e-3, 1500)

  def _Input(self) -> hyperparams.Params:
    p = inputs.CopyInput.Params()
    p.tokenizer.vocab_size = 2000
    return p.Set(batch_size=50, source_max_length=64, target_max_length=28)


@model_registry.RegisterSingleTaskModel
class DraftRefine(Compression):
  """The smallest BERT (Turc et al., 2019), which is downloaded, with a draft and a refine pass."""

  BATCH_SIZE = 16
  SIZES_OF = 'google/bert_uncased_L-2_H-128_A-2'

  def Task(self) -> hyperparams.Params:
    p = draft_refine.DraftRefine.Params().Set(name='summarizer')
    p.encoder.pretrained = self.SIZES_OF
    return recipes.CosineAdam(p, 1e-3, 2000)

  def _Input(self) -> hyperparams.Params:
    p = inputs.CopyInput.Params().Set(tokenizer=spans.BertTokenizer.Params(), num_generated=2500)
    return p.Set(batch_size=20, source_max_length=64, target_max_length=28)


@model_registry.RegisterSingleTaskModel
class DraftEdit(DraftRefine):
  """The same draft, refined by a pass that drops words from it and adds words of the source."""

  def Task(self) -> hyperparams.Params:
    p = draft_edit.DraftEdit.Params().Set(name='summarizer')
    p.encoder.pretrained = self.SIZES_OF
    return recipes.CosineAdam(p, 1e-3, 2000)
