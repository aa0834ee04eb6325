"""Matplotlib figures as summaries. Matplotlib loads on first use, and text is never read as TeX."""

from ciklo.core.ported.summaries.sequences import AddMultiCurveSubplot
from ciklo.core.summaries.plot import AddImage
from ciklo.core.summaries.plot import AddPlot
from ciklo.core.summaries.plot import AddScatterPlot
from ciklo.core.summaries.plot import Curve
from ciklo.core.summaries.plot import FigureToSummary
from ciklo.core.summaries.plot import Image
from ciklo.core.summaries.plot import Label
from ciklo.core.summaries.plot import MatplotlibFigureSummary
from ciklo.core.summaries.plot import Matrix
from ciklo.core.summaries.plot import NewFigure
from ciklo.core.summaries.plot import Scatter
from ciklo.core.summaries.plot import ToPng
from ciklo.core.summaries.plot import ToUnicode
