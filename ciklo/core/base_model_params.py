"""The base of a registered experiment."""

from ciklo.core.task.base_model_params import DatasetError
from ciklo.core.task.base_model_params import MultiTaskModelParams
from ciklo.core.task.base_model_params import SingleTaskModelParams
