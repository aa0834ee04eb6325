"""Matplotlib figures as summaries. Matplotlib loads on first use, and text is never read as TeX."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
import contextlib
import functools
import io
import threading
from typing import Any
import warnings

from absl import logging
import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import host_field
from ciklo.core.state import step_context
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import checks

# Matplotlib's settings are global, and jobs may share a process.
_LOCK = threading.RLock()


@contextlib.contextmanager
def NewFigure(figsize: tuple[float, float]) -> Iterator[Any]:
  """Yields a figure that needs no display, and in which `$` and `\\` are ordinary characters."""
  import matplotlib
  from matplotlib import figure

  # Both fonts come with Matplotlib. The second is for characters that the first lacks.
  settings: Any = {'font.family': ['DejaVu Sans', 'STIXGeneral']}
  with _LOCK, matplotlib.rc_context(settings | {'text.parse_math': False, 'text.usetex': False}):
    yield figure.Figure(figsize=figsize, dpi=100, layout='constrained')


def FigureToSummary(name: str, fig: Any) -> summary_utils.Summary:
  """Returns a Matplotlib figure as an image summary."""
  return summary_utils.PngSummary(name, [ToPng(fig)])


def ToUnicode(text: str | bytes) -> str:
  """Returns `text` as a str."""
  return text.decode(errors='replace') if isinstance(text, bytes) else str(text)


def AddImage(
  fig: Any,
  axes: Any,
  data: np.ndarray,
  cmap: str = 'bone_r',
  clim: tuple[float, float] | None = None,
  show_colorbar: bool = True,
  origin: str = 'lower',
  aspect: str = 'auto',
  vmin: float | None = None,
  vmax: float | None = None,
  **labels: Any,
) -> None:
  """Draws [height, width] or [height, width, channels]. `labels` go to `Label`."""
  data = np.asarray(data)
  if data.ndim == 3 and data.shape[2] == 1:
    data = data[..., 0]
  vmin, vmax = clim or (vmin, vmax)
  drawn = axes.imshow(
    data, cmap, aspect=aspect, interpolation='nearest', vmin=vmin, vmax=vmax, origin=origin
  )
  if show_colorbar:
    fig.colorbar(drawn, ax=axes)
  Label(axes, **labels)


def AddPlot(
  fig: Any, axes: Any, data: np.ndarray, xlim: Any = None, ylim: Any = None, **labels: Any
) -> None:
  """Draws [points] or [points, curves] as lines. `labels` go to `Label`."""
  axes.plot(data)
  axes.set(xlim=xlim, ylim=ylim)
  Label(axes, **labels)


def AddScatterPlot(
  fig: Any,
  axes: Any,
  xs: np.ndarray,
  ys: np.ndarray,
  title: str | bytes = '',
  xlabel: str | bytes = '',
  ylabel: str | bytes = '',
  fontsize: str | float = 'small',
  xlim: Any = None,
  ylim: Any = None,
  suppress_xticks: bool = False,
  suppress_yticks: bool = False,
  zlim: Any = None,
  **kwargs: Any,
) -> None:
  """Draws a dot for each point. `kwargs` go to `Axes.scatter`."""
  axes.scatter(xs, ys, **kwargs)
  limits = {'xlim': xlim, 'ylim': ylim, 'zlim': zlim}
  axes.set(**{name: value for name, value in limits.items() if value is not None})
  Label(axes, title, xlabel, ylabel, fontsize, suppress_xticks, suppress_yticks)


def Label(
  axes: Any,
  title: str | bytes = '',
  xlabel: str | bytes = '',
  ylabel: str | bytes = '',
  fontsize: str | float = 'small',
  suppress_xticks: bool = False,
  suppress_yticks: bool = False,
) -> None:
  """Sets the texts of a subplot."""
  for setter, text in (
    (axes.set_title, title),
    (axes.set_xlabel, xlabel),
    (axes.set_ylabel, ylabel),
  ):
    setter(ToUnicode(text), size=fontsize, parse_math=False)
  if suppress_xticks:
    axes.set_xticks([])
  if suppress_yticks:
    axes.set_yticks([])


def Image(
  name: str,
  figsize: tuple[float, float],
  image: np.ndarray,
  setter: Callable[[Any, Any], None] | None = None,
  **kwargs: Any,
) -> summary_utils.Summary:
  """Draws an array, its first row on top. `kwargs` go to `AddImage`, then `setter` runs."""
  options: dict[str, Any] = {'origin': 'upper', 'show_colorbar': False, **kwargs}
  return _Single(name, figsize, lambda fig, axes: AddImage(fig, axes, image, **options), setter)


Matrix = Image


def Scatter(
  name: str,
  figsize: tuple[float, float],
  xs: np.ndarray,
  ys: np.ndarray,
  setter: Callable[[Any, Any], None] | None = None,
  **kwargs: Any,
) -> summary_utils.Summary:
  """Draws points, in space if there are `zs`. `kwargs` go to `AddScatterPlot`."""
  draw = functools.partial(AddScatterPlot, xs=xs, ys=ys, **kwargs)
  return _Single(name, figsize, draw, setter, projection='3d' if 'zs' in kwargs else None)


def Curve(
  name: str,
  figsize: tuple[float, float],
  xs: np.ndarray,
  ys: np.ndarray,
  setter: Callable[[Any, Any], None] | None = None,
  **kwargs: Any,
) -> summary_utils.Summary:
  """Draws a curve on the host. `kwargs` go to `Axes.plot`, then `setter(fig, axes)` runs."""
  return _Single(name, figsize, lambda _, axes: axes.plot(xs, ys, '.-', **kwargs), setter)


class MatplotlibFigureSummary:
  """A figure for each of the first examples of a batch, drawn on the host from a step's tensors.

  with plot.MatplotlibFigureSummary('example', subplot_grid_shape=(1, 2)) as fig:
    fig.AddSubplot([images], title='input')
    fig.AddSubplot([probs], plot.AddPlot, title='prediction')
  """

  def __init__(
    self,
    name: str,
    figsize: tuple[float, float] = (8, 10),
    max_outputs: int = 3,
    subplot_grid_shape: tuple[int, int] | None = None,
    gridspec_kwargs: dict[str, Any] | None = None,
    plot_func: Callable[..., None] = AddImage,
    shared_subplot_kwargs: dict[str, Any] | None = None,
  ) -> None:
    """Starts a figure.

    Args:
      name: the summary's tag.
      figsize: width and height in inches.
      max_outputs: how many examples get a figure.
      subplot_grid_shape: (rows, columns); by default the subplots form one column.
      gridspec_kwargs: passed to Matplotlib's `GridSpec`.
      plot_func: draws the subplots that name no function of their own.
      shared_subplot_kwargs: passed to every subplot's function.
    """
    self._name, self._figsize, self._max_outputs = name, figsize, max_outputs
    self._grid_shape, self._grid_options = subplot_grid_shape, gridspec_kwargs or {}
    self._plot_func, self._shared = plot_func, shared_subplot_kwargs or {}
    self._subplots: list[tuple[Callable[..., None], slice, dict[str, Any]]] = []
    self._values: list[Any] = []

  def __enter__(self) -> MatplotlibFigureSummary:
    return self

  def __exit__(self, error_type: type | None, *unused: Any) -> None:
    if error_type is None:
      self.Finalize()

  def AddSubplot(
    self, tensor_list: Sequence[Any], plot_func: Callable[..., None] | None = None, **kwargs: Any
  ) -> None:
    """Adds `plot_func(fig, axes, *rows, **kwargs)`, with one example's row of each tensor."""
    start = len(self._values)
    for x in tensor_list:
      self._values.append(x if isinstance(x, host_field.HostField) else tf.convert_to_tensor(x))
    span = slice(start, len(self._values))
    self._subplots.append((plot_func or self._plot_func, span, {**self._shared, **kwargs}))

  def Finalize(self) -> tf.Tensor | None:
    """Adds the figure to the step's summaries. In a graph that is no job's, returns its summary."""
    values = self._Firsts()

    def Render(tag: str, *arrays: np.ndarray) -> summary_utils.Summary:
      return summary_utils.PngSummary(tag, self._Pngs(arrays))

    if not summary_utils.OutsideJobs():
      summary_utils.AddHostSummary(self._name, values, Render)
    elif not tf.executing_eagerly():
      return tf.compat.v1.summary.image(self._name, self.FinalizeImage(), self._max_outputs)
    elif cluster_factory.Current().add_summary:
      step = step_context.GetGlobalStep()
      tf.summary.image(self._name, self.FinalizeImage(), step, self._max_outputs)
    return None

  def FinalizeImage(self) -> tf.Tensor:
    """Returns the figures as uint8 [examples, height, width, 3], from an op that calls Python."""

    def Pixels(*arrays: np.ndarray) -> np.ndarray:
      from matplotlib import image

      decoded = [image.imread(io.BytesIO(png))[..., :3] for png in self._Pngs(arrays)]
      stacked = np.stack(np.broadcast_arrays(*decoded)) if decoded else np.zeros([0, 1, 1, 3])
      return np.round(255 * stacked).astype(np.uint8)

    values, sizes = self._Firsts(), tf.stack([tf.shape(x)[0] for x in self._values])
    message = f'The tensors of the figure {self._name!r} differ in their numbers of examples.'
    with tf.control_dependencies([checks.Check(tf.equal(sizes, sizes[0]), message)]):
      pixels = tf.numpy_function(Pixels, values, tf.uint8, stateful=False)
    return tf.ensure_shape(pixels, [None, None, None, 3])

  def _Grid(self) -> tuple[int, int]:
    return self._grid_shape or (len(self._subplots), 1)

  def _Firsts(self) -> list[Any]:
    """Returns the rows that are drawn."""
    rows, columns = self._Grid()
    if not self._values or len(self._subplots) > rows * columns:
      raise ValueError(
        f'Figure {self._name!r} has {len(self._subplots)} subplots with {len(self._values)} '
        f'tensors, for a grid of {rows} by {columns}.'
      )
    return [x[: self._max_outputs] if tf.is_tensor(x) else x for x in self._values]

  def _Pngs(self, arrays: Sequence[np.ndarray]) -> list[bytes]:
    """Draws each example. One that cannot be drawn is a single pixel, and stops no job."""
    pngs = []
    for example in range(min(self._max_outputs, *map(len, arrays))):
      try:
        with NewFigure(self._figsize) as fig:
          grid = fig.add_gridspec(*self._Grid(), **self._grid_options)
          for i, (draw, span, options) in enumerate(self._subplots):
            draw(fig, fig.add_subplot(grid[i]), *(x[example] for x in arrays[span]), **options)
          pngs.append(ToPng(fig))
      except Exception:
        logging.warning('Cannot draw example %d of %r.', example, self._name, exc_info=True)
        with NewFigure((0.01, 0.01)) as fig:
          pngs.append(ToPng(fig))
    return pngs


def _Single(
  name: str,
  figsize: tuple[float, float],
  *steps: Callable[[Any, Any], Any] | None,
  projection: str | None = None,
) -> summary_utils.Summary:
  with NewFigure(figsize) as fig:
    axes = fig.add_subplot(projection=projection)
    for step in filter(None, steps):
      step(fig, axes)
    return FigureToSummary(name, fig)


def ToPng(fig: Any) -> bytes:
  """Returns a Matplotlib figure as a PNG file."""
  from matplotlib import text

  buffer = io.BytesIO()
  with _LOCK, warnings.catch_warnings():
    # To wrap a text, Matplotlib measures it as TeX whatever `parse_math` says.
    for label in fig.findobj(text.Text):
      if label.get_wrap() and not label.get_parse_math() and '$' in label.get_text():
        label.set(text=label.get_text().replace('$', r'\$'), parse_math=True)
    # A script that the font lacks is drawn as boxes; the decoded output still has it.
    warnings.filterwarnings('ignore', 'Glyph .* missing|Matplotlib currently does not support')
    fig.savefig(buffer, format='png')
  return buffer.getvalue()
