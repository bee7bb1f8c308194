from hypothesis import given
from hypothesis import strategies as st

from paddle_fit.cli.application import run_with_typer
from paddle_fit.cli.commands import COMMANDS
from paddle_fit.cli.flags import names_of, value_of
from paddle_fit.cli.plain import read_plainly

VALUES = ["a", "b c", "", "-", "--json", "x=y", "--"]


@given(st.data())
def test_what_is_read_without_typer_is_what_typer_reads(data):
    command = data.draw(st.sampled_from(COMMANDS))
    name = st.sampled_from([name for key in command.flags for name in names_of(key)])
    value = st.sampled_from(VALUES)
    piece = st.one_of(
        st.tuples(name),
        st.tuples(name, value),
        st.tuples(value),
        st.tuples(st.builds("{}={}".format, name, value)),
    )
    words = [word for each in data.draw(st.lists(piece, max_size=3)) for word in each]
    if (plain := read_plainly(command, words)) is not None:
        theirs = {}
        run_with_typer([*command.words, *words], command, lambda _, v: theirs.update(v), print)
        assert {k: value_of(k, v) for k, v in plain.items()} == {
            k: value_of(k, v) for k, v in theirs.items()
        }
