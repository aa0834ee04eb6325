"""Scanned lines in `--data_dir`, such as Archiscribe's 19th-century German prints (Baiter)."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.task import base_model_params
from ciklo.core.task import program
from ciklo.params import recipes
from ciklo.tasks.ocr import reader
from ciklo.tasks.ocr import scans


@model_registry.RegisterSingleTaskModel
class Attention(base_model_params.SingleTaskModelParams):
  """Reads PNG or JPEG lines, each with its text in a .txt beside it."""

  def Train(self) -> hyperparams.Params:
    return scans.ScannedLines.Params().Set(split='train', batch_size=16, num_buckets=3)

  def Dev(self) -> hyperparams.Params:
    return scans.ScannedLines.Params().Set(split='dev', batch_size=32)

  def Test(self) -> hyperparams.Params:
    return scans.ScannedLines.Params().Set(split='test', batch_size=32)

  def Task(self) -> hyperparams.Params:
    return recipes.CosineAdam(reader.Reader.Params().Set(name='ocr'), 4e-3, 2000)

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', 500, ['Dev'], 0, -1)
