"""Sources of batches, for an input generator's `file_datasource`."""

from ciklo.core.inputs.datasource import CustomTFDatasetTransform
from ciklo.core.inputs.datasource import DatasetOfCalls
from ciklo.core.inputs.datasource import DataSource
from ciklo.core.inputs.datasource import NestedMap
from ciklo.core.inputs.datasource import TFDatasetAdaptor
from ciklo.core.inputs.datasource import TFDatasetFnInput
from ciklo.core.inputs.datasource import TFDatasetPrefetch
from ciklo.core.inputs.datasource import TFDatasetSource
from ciklo.core.inputs.datasource import TFDatasetTransform
from ciklo.core.inputs.file_sources import CrossBatchMixingDataSource
from ciklo.core.inputs.file_sources import SimpleDataSource
from ciklo.core.ported.inputs.sources import CurriculumDataSource
from ciklo.core.ported.inputs.sources import GetTFDataServiceDataSet
from ciklo.core.ported.inputs.sources import PrefixedDataSource
from ciklo.core.ported.inputs.sources import RepeatableTFDatasetTransform
from ciklo.core.ported.inputs.sources import TFDataServiceSource
from ciklo.core.ported.inputs.sources import TFDatasetBatchBySequenceLength
from ciklo.core.ported.inputs.sources import TFDatasetMixer
