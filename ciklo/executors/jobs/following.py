"""The job of each host but the first: it lends its devices, and reads its rows of each batch."""

import functools
import logging

from ciklo.core.base import errors
from ciklo.executors import engines
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.engine import protocol
from ciklo.executors.inputs import prefetch
from ciklo.executors.inputs import shares
from ciklo.executors.inputs import streams
from ciklo.executors.jobs import context as context_lib
from ciklo.executors.jobs import roles
from ciklo.executors.jobs import supervisor
from ciklo.executors.storage import provenance

log = logging.getLogger('ciklo')


def Jobs(context: context_lib.Context) -> dict[str, supervisor.Job]:
  """Returns the process's one job. Any side jobs of the command run on the first host."""
  [role] = (role for role in context.roles if role.trains)
  return {role.text: functools.partial(_Run, context, role)}


def _Run(context: context_lib.Context, role: roles.Role, monitor: monitor_lib.Monitor) -> None:
  """Opens the input only when told to, by when the first host has prepared what it needs."""
  experiment = context.experiment
  dataset = experiment.training_sets[0]  # For several tasks, the first host reads all rows.

  def OpenRows(
    start: protocol.InputStart, share: protocol.Share, stage: protocol.Stage
  ) -> protocol.Rows:
    with driver.engine.Mode(do_eval=False):
      source = streams.MakeSource(dataset, experiment.Input(dataset))
    own = provenance.OfInput(source)
    if others := [
      name for name in own | start.fingerprints if own.get(name) != start.fingerprints.get(name)
    ]:
      raise errors.UserError(
        f"its input '{dataset}' differs from that of host 0 in the {others[0].split('/')[:2][-1]}. "
        'Give all hosts the same files and the same log directory.'
      )
    # With a monitor of its own, a signal does not end a wait for rows that the others count on.
    return prefetch.Prefetcher(shares.OwnRows(source, share, start), monitor_lib.Monitor(), stage)

  with context.Driver(role, monitor) as driver, driver.Explained():
    log.info('%s: one host of %s.', experiment.key, driver.engine.Describe())
    engines.Follow(driver.engine, OpenRows)
  log.info('Finished. Host 0 has the results.')
