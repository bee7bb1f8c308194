"""Finding a message in a command's output by its id, so that rewording it breaks no test."""

import re
from string import Formatter

from paddle_fit.messages.sentences import SENTENCES


def sentence(message_id):
    """Return the English sentence, with its fields unfilled."""
    return SENTENCES[message_id]


def _value(text):
    return r"[^\n]*?".join(map(re.escape, text.split("...")))


def has_message(output, message_id, **fields):
    """Return whether the text, or one in a list, has the message with these values in it.

    In a value, ``...`` stands for any text within the line.
    """
    pattern = ""
    for words, field, _, _ in Formatter().parse(SENTENCES[message_id]):
        pattern += re.escape(words)
        if field:
            pattern += _value(fields.pop(field)) if field in fields else ".*?"
    assert not fields, f"{message_id} has no such field"
    texts = [output] if isinstance(output, str) else output
    return any(re.search(pattern, text, re.DOTALL) for text in texts)


def count_message(output, message_id):
    """Return how many lines of the text have the message."""
    return sum(has_message(line, message_id) for line in output.splitlines())
