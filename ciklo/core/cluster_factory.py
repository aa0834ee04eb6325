"""What a layer may know about the job that is building it."""

from ciklo.core.base.cluster_factory import UseTpu
from ciklo.core.ported.utils.clusters import Cluster
from ciklo.core.ported.utils.clusters import Current
from ciklo.core.ported.utils.clusters import ForTestingWorker
from ciklo.core.ported.utils.clusters import SetCluster
from ciklo.core.ported.utils.clusters import SetEval
from ciklo.core.ported.utils.clusters import SetModelSplit
from ciklo.core.ported.utils.clusters import SetRequireSequentialInputOrder
