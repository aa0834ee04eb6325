"""The table of a model's size, by layer and by variable."""

from ciklo.core.model.model_analysis import NumParameters
from ciklo.core.model.model_analysis import Shares
from ciklo.core.model.model_analysis import Table
