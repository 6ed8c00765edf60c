"""Running `bench`, and the examples of a docs page."""

import io
import re
import shlex
import signal
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from benchmark.cli.app import main

DOCS = Path(__file__).parents[2] / "docs"
_BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def spawn(*words):
    """In a process of its own, as anything that starts Ray should be."""
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, timeout=300)


def bench(*words):
    words = [str(word) for word in words]
    if words[0] in ("run", "tune"):
        return spawn("-m", "benchmark", *words, "--workers", "1", "--device", "cpu")
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", ["bench", *words]),
        patch.object(signal, "signal"),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    return subprocess.CompletedProcess(words, ending.value.code, out.getvalue(), err.getvalue())


def follow(page, folder, small=()):
    """Save the page's titled blocks in `folder`, run the others, and return the Python's variables.

    `small` holds options that are added to every `bench tune`.
    """
    variables = {}
    with chdir(folder):
        for language, title, text in _BLOCK.findall((DOCS / page).read_text("utf-8")):
            if title:
                Path(title).write_text(text)
            elif language == "sh":
                for line in text.splitlines():
                    program, *words = shlex.split(line)
                    done = bench(*words, *(small if words[0] == "tune" else ()))
                    assert (program, done.returncode) == ("bench", 0), f"{line}\n{done.stdout}{done.stderr}"
            elif "benchmark.tune(" in text:
                done = spawn("-c", text)
                assert done.returncode == 0, done.stderr
            else:
                exec(text, variables)
    return variables
