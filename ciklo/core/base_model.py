"""A task: a model together with its losses, its decoding and the way it is trained."""

from ciklo.core.task.base_model import BaseModel
from ciklo.core.task.base_model import BaseTask
from ciklo.core.task.base_model import DecodeFinalizeArgs
from ciklo.core.task.base_model import Metrics
from ciklo.core.task.base_model import NestedMap
from ciklo.core.task.base_model import SingleTaskModel
from ciklo.core.task.base_model import Subgraphs
from ciklo.core.task.multitask import MultiTaskModel
