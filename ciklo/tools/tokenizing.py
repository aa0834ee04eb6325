"""`ciklo tokenize`: prepares an experiment's text ahead of its runs."""

from collections.abc import Iterator, Sequence
import tempfile

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.inputs import text_input
from ciklo.core.task import experiment as experiment_lib


def Run(experiment: experiment_lib.Experiment, folder: str, names: Sequence[str]) -> Iterator[str]:
  """Tokenises data sets, by default those of the schedule, and yields a line for each source."""
  experiment.Validate()
  trained = experiment.training_sets
  scored = [experiment.DatasetName(p.dataset_name) for p in experiment.ScoringPrograms()]
  # A training set that is also scored is prepared in both ways.
  uses = [*((name, False) for name in trained), *((name, True) for name in scored)]
  if names:
    asked = [x for name in names for x in experiment.DatasetsOf(name)]
    uses = [x for x in uses if x[0] in asked] + [
      (name, True) for name in asked if name not in trained
    ]
  with tempfile.TemporaryDirectory() as logdir:  # For the vocabulary.
    for name, do_eval in dict.fromkeys(uses):
      p = experiment.Input(name)
      if not issubclass(p.cls, text_input.TextInput):
        raise errors.UserError(f"the data set '{name}' of {experiment.key} reads no text files.")
      if not p.Set(corpus_dir=folder or p.corpus_dir).corpus_dir:
        raise errors.UserError('--corpus_dir is needed: the folder for the tokenised text.')
      with cluster_factory.Cluster(do_eval, logdir=logdir):
        for source in p.Instantiate().sources:
          rows, [corpus, *_] = source.NumExamples(), source.Corpora()
          counts = {x: corpus.facts[x] for x in ('examples', 'tokens') if x in corpus.facts}
          shown = ', '.join(f'{x} {count:,}' for x, count in (counts | {'rows': rows}).items())
          yield f'{name}: {source.files.paths[0][0]}: {shown}, in {corpus.folder}'
  yield f'A run takes them with --model_params_override="input.corpus_dir : {p.corpus_dir!r}"'
