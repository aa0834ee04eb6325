"""The fields that inputs have for the sake of files that were written for Lingvo."""

from ciklo.core.config import carried
from ciklo.core.config import hyperparams

FEEDS = 'The executor feeds every replica.'


def CarryInfeed(p: hyperparams.Params) -> None:
  """Declares the hints on how batches reach a TPU."""
  carried.Hints(
    p,
    FEEDS,
    use_per_host_infeed=False,
    use_per_core_infeed=False,
    tpu_infeed_parallelism=1,
    use_partitioned_infeed_queue=False,
    num_partitions=None,
  )


def CarryOthers(p: hyperparams.Params) -> None:
  """Declares the other fields of Lingvo's that every input has."""
  replaces = "If set, it replaces the task's eval."
  carried.Rare(p, 'eval_samples_per_summary', None, f'{replaces}samples_per_summary.')
  carried.Rare(p, 'decoder_samples_per_summary', None, f'{replaces}decoder_samples_per_summary.')
  carried.Rare(p, 'cpu_passthrough_keys', [], "Fields of a batch to add to Decode's outputs.")
  carried.Hints(p, 'Outputs always keep the order of their rows.', outfeed_in_logical_order=False)
  carried.Hints(p, 'An input writes no summaries.', input_stats_summary_interval_steps=10)
  embeddings = "A TPU's embedding engine is not used."
  carried.Hints(p, embeddings, tpu_embedding_mode='train', use_tpu_embedding_v2=False)
  carried.Refused(p, 'Make the fields of a batch dense.', filter_sparse_tensors=False)
  local = 'Inputs are read by the job itself.'
  carried.Hints(carried.Group(p, 'remote', local), local, max_inflights_per_target=32)
