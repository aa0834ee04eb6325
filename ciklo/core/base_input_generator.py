"""Input generators. A batch is a NestedMap of tensors with static shapes."""

from ciklo.core.inputs.base_input_generator import DEFAULT_TOKENIZER_KEY
from ciklo.core.inputs.base_input_generator import ArrayInputGenerator
from ciklo.core.inputs.base_input_generator import BaseInputGenerator
from ciklo.core.inputs.base_input_generator import BaseInputGeneratorFromFiles
from ciklo.core.inputs.base_input_generator import BaseSequenceInputGenerator
from ciklo.core.inputs.base_input_generator import IndexedInputGenerator
from ciklo.core.inputs.base_input_generator import NestedMap
from ciklo.core.inputs.file_sources import FilePatternToDataSource
from ciklo.core.inputs.file_sources import MaybeOffsetDataSourceId
from ciklo.core.inputs.file_sources import PartitionFilePatternsIntoDataSources
from ciklo.core.ported.inputs.generators import INPUT_DATA_STATS_SUMMARIES_COLLECTION
from ciklo.core.ported.inputs.generators import BaseDataExampleInputGenerator
from ciklo.core.ported.inputs.generators import DefineTFDataInput
from ciklo.core.ported.inputs.generators import TFDataSequenceInputGenerator
from ciklo.core.ported.inputs.tiny import BaseTinyDatasetInput
