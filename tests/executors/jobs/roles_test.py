import contextlib

import hypothesis
from hypothesis import strategies as st
import pytest

from ciklo.core import errors
from ciklo.executors.jobs import roles


def test_a_side_role_has_its_data_set_and_step():
  trainer, once = roles.Parse('trainer_client, decoder_once_Test_b@12')
  assert trainer.trains and (once.folder, once.once, once.step) == ('decoder_test_b', True, 12)


@pytest.mark.parametrize(
  'text, message',
  [
    ('ps', '--job=worker'),
    ('decodr_dev', "Did you mean 'decoder_dev'"),
    ('evaler', 'needs a data set'),
    ('evaler_dev@3', 'evaler_once_dev@100'),
    ('executor,trainer', 'one role trains'),
    ('worker,trainer', 'process of its own'),
    ('evaler_dev,evaler_Dev', 'twice'),
  ],
)
def test_a_wrong_role_says_what_to_use(text, message):
  with pytest.raises(errors.UserError, match=message):
    roles.Parse(text)


PIECES = st.sampled_from(['evaler', 'decoder', 'trainer', '_once', '_', 'dev', '@', '7', ',', '²'])


@hypothesis.given(st.lists(PIECES | st.text(max_size=2)).map(''.join))
def test_any_text_gives_its_roles_or_one_message(text):
  with contextlib.suppress(errors.UserError):
    assert [role.text for role in roles.Parse(text)] == [x.strip() for x in text.split(',')]
