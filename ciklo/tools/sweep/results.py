"""What a sweep ends with: a table, a picture and the best override."""

from collections.abc import Sequence

from ciklo.tools.sweep import children
from ciklo.tools.sweep import folder as folder_lib
from ciklo.tools.sweep import plan as plan_lib
from ciklo.tools.sweep import ranges as ranges_lib
from ciklo.tools.sweep import study as study_lib
from ciklo.tools.sweep import table


def Present(
  folder: folder_lib.Folder, plan: plan_lib.Plan, trials: Sequence[study_lib.Trial]
) -> None:
  """Writes and prints the results of some ended trials, and raises if none has finished."""
  ranked = table.Ranked(plan, trials)
  best, contents = ranked[0], {folder.table: table.JsonLines(folder, plan, ranked).encode()}
  if best.end.state == study_lib.FINISHED:
    from ciklo.tools.sweep import picture

    overrides = ranges_lib.Overrides(best.values, '\n') or "# The experiment's own values."
    contents[folder.best] = f'{overrides}\n'.encode(errors='backslashreplace')
    contents[folder.plot] = picture.Png(plan, ranked)
  with folder.Locked():
    for path, content in contents.items():
      folder_lib.Publish(path, content)
  print(table.Text(plan, ranked), flush=True)
  if best.end.state != study_lib.FINISHED:
    message = f'every trial has failed; the first: {best.end.reason} (from {folder.Output(0)})'
    raise children.Error(min(x.end.status for x in trials), table.Printable(message))
  print(f'\nWrote {table.Printable(", ".join(map(str, contents)))}')
  print(table.Verdict(folder, plan, ranked))
