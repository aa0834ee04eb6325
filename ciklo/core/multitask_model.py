"""Models whose tasks share layers or variables."""

from ciklo.core.task.multitask import RegExSharedVariableModel
from ciklo.core.task.multitask import SharedEncoderDecoderModel
from ciklo.core.task.multitask import SharedEncoderModel
