"""What ``--code`` reads from a program, for tables that are too long for a command each."""

from unittest.mock import Mock

from paddle_fit.program.bounds import read_code


def read_quietly(path):
    """Read a file or a folder, which must give no warning."""
    reporter = Mock()
    program = read_code([path], reporter)
    reporter.warn.assert_not_called()
    return program
