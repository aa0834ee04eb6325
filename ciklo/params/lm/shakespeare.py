"""Character models of one file, `input.txt` in `--data_dir`, such as Karpathy's Shakespeare."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.layers.attention import sublayers
from ciklo.core.state import weight_init
from ciklo.core.task import base_model_params
from ciklo.core.task import program
from ciklo.core.text import word_lists
from ciklo.params import recipes
from ciklo.tasks.lm import classifier
from ciklo.tasks.lm import inputs
from ciklo.tasks.lm import language_model
from ciklo.tasks.lm import transformer_xl
from ciklo.tasks.lm import xlnet


def _Characters() -> hyperparams.Params:
  return word_lists.CharTokenizer.Params().Set(vocab_size=128)


def _Init() -> hyperparams.Params:
  return weight_init.WeightInit.Gaussian(0.04)


class OneFile(base_model_params.SingleTaskModelParams):
  """Trains on nine tenths of a text and scores the rest. `Prompts` reads `prompts.txt`."""

  def Train(self) -> hyperparams.Params:
    return self._Text().Set(portion=(0.0, 0.9))

  def Dev(self) -> hyperparams.Params:
    return self._Text().Set(portion=(0.9, 1.0))

  def _Text(self) -> hyperparams.Params:
    return inputs.StreamInput.Params().Set(
      file_pattern='input.txt', tokenizer=_Characters(), batch_size=12, sequence_length=64
    )


@model_registry.RegisterSingleTaskModel
class Transformer(OneFile):
  """4 layers of width 128 with a context of 64 characters."""

  def Prompts(self) -> hyperparams.Params:
    text = self._Text()
    return inputs.PromptInput.Params().Set(
      file_pattern='prompts.txt',
      tokenizer=text.tokenizer,
      batch_size=4,
      sequence_length=text.sequence_length,
    )

  def Task(self) -> hyperparams.Params:
    p = language_model.LanguageModel.Params().Set(params_init=_Init())
    p.search.max_length = 200
    p.eval.decoder_samples_per_summary = 12
    return recipes.CosineAdam(p, 3e-3, 2000)

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', 1000, ['Dev'], -1, -1)


@model_registry.RegisterSingleTaskModel
class Dense(Transformer):
  """Half as wide, so that its size limits it, and trained longer: the baseline of `Moe`."""

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.body.Set(model_dim=64, hidden_dim=256)
    return recipes.CosineAdam(p, 3e-3, 6000)

  def _Text(self) -> hyperparams.Params:
    return super()._Text().Set(batch_size=16)


@model_registry.RegisterSingleTaskModel
class Moe(Dense):
  """Each feed-forward block has 8 experts of half its width, of which a character takes 2."""

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.body.layer_tpl.tr_fflayer_tpl = sublayers.TransformerMoeLayer.Params()
    p.body.hidden_dim //= 2
    return p


@model_registry.RegisterSingleTaskModel
class TransformerXL(Transformer):
  """The same with relative positions, and a memory of the 64 characters before."""

  def Task(self) -> hyperparams.Params:
    return super().Task().Set(body=transformer_xl.TransformerXL.Params())

  def _Text(self) -> hyperparams.Params:
    return super()._Text().Set(continuous=True, shuffle=False)


@model_registry.RegisterSingleTaskModel
class XLNet(OneFile):
  """Pretrains that Transformer-XL to predict characters from both sides."""

  def Task(self) -> hyperparams.Params:
    p = xlnet.XLNet.Params().Set(params_init=_Init())
    p.body.memory_length = 32
    return recipes.CosineAdam(p, 2e-3, 2000)

  def _Text(self) -> hyperparams.Params:
    return super()._Text().Set(continuous=True, shuffle=False)


@model_registry.RegisterSingleTaskModel
class XLNetClassifier(base_model_params.SingleTaskModelParams):
  """Labels the texts of train.csv and dev.csv, with a body that an XLNet run can start."""

  def Train(self) -> hyperparams.Params:
    return classifier.LabelledInput.Params().Set(
      file_pattern='{split}.csv', split='train', tokenizer=_Characters(), batch_size=16
    )

  def Dev(self) -> hyperparams.Params:
    return self.Train().Set(split='dev')

  def Task(self) -> hyperparams.Params:
    return recipes.CosineAdam(classifier.Classifier.Params().Set(params_init=_Init()), 5e-4, 300)
