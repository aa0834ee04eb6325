"""Several hosts of one run, as processes on loopback."""

from tests.support import commands

SOON = '--worker_timeout_seconds=4'


def Hosts(cli, overrides, *flags, tasks=(0, 1), size=2, **options):
  """Starts hosts. `overrides` may be a list with those of each."""
  [address] = commands.FreeAddresses(1)
  each = overrides if isinstance(overrides, list) else [overrides] * len(tasks)
  where = f'--coordinator={address}', f'--num_hosts={size}'
  return [
    cli.Start(own, *where, f'--task={task}', *flags, **options)
    for task, own in zip(tasks, each, strict=True)
  ]


def Finish(hosts):
  return [host.Wait() for host in hosts]


def Error(host, status):
  output = host.Wait(status)
  assert 'Traceback' not in output and output.count('error: ') == 1, output
  return output.partition('error: ')[2]
