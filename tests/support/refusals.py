"""Asserting on which message an error has, and not on its wording."""

from contextlib import contextmanager

import pytest

from paddle_fit import BadInput
from tests.support.sentences import has_message


@contextmanager
def refused(message_id, *values, kind=BadInput):
    """Expects an error that has this message, perhaps inside another, and names these values."""
    with pytest.raises(kind) as caught:
        yield caught
    assert has_message(caught.value.message, message_id), caught.value.message
    assert [value for value in values if value not in caught.value.message] == []
