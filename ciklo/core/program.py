"""Descriptions of programs, and of the schedule over them. `ciklo.executors` runs them."""

from ciklo.core.task.program import BaseProgram
from ciklo.core.task.program import DecodeProgram
from ciklo.core.task.program import EvalProgram
from ciklo.core.task.program import FusedProgramScheduleForTask
from ciklo.core.task.program import FusedTrainDecodeProgram
from ciklo.core.task.program import MLPerfProgramScheduleForTask
from ciklo.core.task.program import MultiTaskProgramSchedule
from ciklo.core.task.program import SimpleProgramSchedule
from ciklo.core.task.program import SimpleProgramScheduleForTask
from ciklo.core.task.program import TrainProgram
