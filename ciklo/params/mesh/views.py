"""Meshes from rendered views of the OBJ files in `--data_dir`. This needs the extra `mesh`."""

from ciklo import model_registry
from ciklo.core.config import hyperparams
from ciklo.core.task import base_model_params
from ciklo.core.task import program
from ciklo.params import recipes
from ciklo.tasks.mesh import inputs
from ciklo.tasks.mesh import pixel2mesh


@model_registry.RegisterSingleTaskModel
class Pixel2Mesh(base_model_params.SingleTaskModelParams):
  """A mesh of 642 vertices from one view. Most shapes that it trains on are made up."""

  VIEWS = 1
  MADE_UP_SHARE = 0.8

  def Train(self) -> hyperparams.Params:
    p = self._Input('train').Set(batch_size=8, num_points=512, draws=100)
    return p.Set(made_up_share=self.MADE_UP_SHARE)

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev')

  def Test(self) -> hyperparams.Params:
    return self._Input('test')

  def Unseen(self) -> hyperparams.Params:
    return self._Input('unseen')

  def Task(self) -> hyperparams.Params:
    return recipes.CosineAdam(pixel2mesh.Pixel2Mesh.Params().Set(name='mesh'), 2e-3, 3000)

  def ProgramSchedule(self) -> hyperparams.Params:
    return program.SimpleProgramScheduleForTask('Train', 1000, ['Dev'], 0, -1)

  def _Input(self, split: str) -> hyperparams.Params:
    return inputs.MeshViews.Params().Set(split=split, batch_size=16, num_views=self.VIEWS)


@model_registry.RegisterSingleTaskModel
class Pixel2MeshMultiView(Pixel2Mesh):
  """The same from five views, or from input.num_views."""

  VIEWS = 5
  MADE_UP_SHARE = 0.0
