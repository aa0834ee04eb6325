"""What the language models that start from pretrained weights share."""

from typing_extensions import Self

from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.tasks.lm import language_model


class Pretrained(language_model.LanguageModel):
  """A subclass defines `PretrainedFields`, `PretrainedValues` and `DealWeights`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pretrained', '', 'A folder, or a name on the hub, with the weights and tokenizer.')
    return p

  @classmethod
  def ConfigureInput(cls, params: hyperparams.Params, input_params: hyperparams.Params) -> None:
    if 'pretrained' in input_params.tokenizer:
      check = validation.Validator(input_params, 'input')
      input_params.tokenizer = check.Filled('tokenizer', pretrained=params.pretrained)
