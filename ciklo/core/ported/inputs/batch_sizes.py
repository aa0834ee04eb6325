"""Converts between the sizes of batches. An input gives, or feeds, the batch of one replica."""

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors


def scale_split_to_infeed(split_batch_size: int, use_per_host_infeed: bool) -> int:
  """Returns the size of an input's batches for that of a replica's, which is the same."""
  return split_batch_size


def scale_infeed_to_global(infeed_batch_size: int, use_per_host_infeed: bool) -> int:
  """Returns the examples of a step of all replicas."""
  return infeed_batch_size * _Replicas()


def scale_global_to_infeed(global_batch_size: int, use_per_host_infeed: bool) -> int:
  """Is the inverse of `scale_infeed_to_global`."""
  return scale_global_to_worker(global_batch_size)


def scale_global_to_worker(global_batch_size: int) -> int:
  """Returns each replica's share of a step's examples."""
  if global_batch_size % _Replicas():
    raise errors.UserError(
      f'the global batch size {global_batch_size} did not divide evenly by {_Replicas()} replicas.'
    )
  return global_batch_size // _Replicas()


def _Replicas() -> int:
  cluster = cluster_factory.Current()
  return cluster.num_splits_per_client // cluster.joined
