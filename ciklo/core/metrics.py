"""Metrics that a decoder gathers on the host. Each lives in the module it is imported from."""

from ciklo.core.scoring.basic import AverageMetric
from ciklo.core.scoring.basic import BaseMetric
from ciklo.core.scoring.basic import ConfigurableMetric
from ciklo.core.scoring.basic import CreateScalarSummary
from ciklo.core.scoring.basic import SamplingMetric
from ciklo.core.scoring.basic import UniqueAverageMetric
from ciklo.core.scoring.bleu import CorpusBleuMetric
from ciklo.core.scoring.classification import HAS_SKLEARN
from ciklo.core.scoring.classification import AUCMetric
from ciklo.core.scoring.classification import F1Metric
from ciklo.core.scoring.classification import GroupPairAUCMetric
from ciklo.core.scoring.classification import MCCMetric
from ciklo.core.scoring.classification import MultiClassAUCMetric
from ciklo.core.scoring.classification import PrecisionAtRecall
from ciklo.core.scoring.classification import RecallAtPrecision
from ciklo.core.scoring.correlation import HAS_SCIPY_STATS
from ciklo.core.scoring.correlation import AverageKeyedCorrelationMetric
from ciklo.core.scoring.correlation import CorrelationMetric
