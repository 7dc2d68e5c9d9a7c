"""The shell and Python offer the same, and a long job is never silent."""

import inspect
import logging
from pathlib import Path
from types import SimpleNamespace

import pytest

import rarebird
from rarebird.cli.app import app
from rarebird.core import progress

VERBS = [
    *("demo", "learn", "detect", "evaluate", "info", "check", "convert", "review", "distill"),
    *("export", "pretrain", "reproduce", "classify learn", "classify predict", "classify evaluate"),
]


def defaults(function):
    given = {name: each.default for name, each in inspect.signature(function).parameters.items()}
    return {name: str(each) if isinstance(each, Path) else each for name, each in given.items()}


@pytest.mark.parametrize("verb", VERBS)
def test_a_verb_has_the_same_options_and_defaults_in_python(verb):
    command, function = app, rarebird
    for word in verb.split():
        command, function = command[word], getattr(function, word)
    in_shell, in_python = defaults(command.default_command), defaults(function)
    if "no_browser" in in_shell:
        in_shell["browser"] = not in_shell.pop("no_browser")
    if "output" in in_python and in_python["output"] is None:  # Python can just return the result
        in_shell["output"] = None
    in_shell.pop("json", None)
    in_python.pop("cache", None)
    assert in_shell == in_python


def test_without_a_terminal_a_long_job_logs_a_line_a_minute(monkeypatch, caplog):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: seconds))
    seconds = 0
    with caplog.at_level(logging.INFO, "rarebird"), progress.progress("Learning", 8) as advance:
        for _ in range(8):
            seconds += 25
            advance(1)
    assert caplog.messages == ["Learning...", "Learning: 37%", "Learning: 75%"]
