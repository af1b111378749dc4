import pickle

from clearsum.errors import ClearsumError, InputError, Message, Option, Problem


def as_keyword(option):
    return f"{option.name}={option.value!r}"


def test_a_caller_words_the_options_and_leaves_the_users_text_alone():
    cause = Message("'--decimal x' needs ", Option("decimal", ","))
    cells = InputError([Problem(0, "a", cause), Problem(None, "b", "is absent")], "Look again.")
    wrapped = ClearsumError(Message("cannot score it: ", cells.message))
    text = (
        "cannot score it: row 1, column 'a': '--decimal x' needs {}\n"
        "column 'b': is absent\nLook again."
    )
    # Errors are pickled on their way back from a cluster's workers.
    for error in (wrapped, pickle.loads(pickle.dumps(wrapped))):
        assert str(error) == text.format("--decimal ,")
        assert error.message.worded(as_keyword) == text.format("decimal=','")
        assert error.message.advises("decimal") and not error.message.advises("sheet")
