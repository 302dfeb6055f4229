"""Run a shell block in bash, with its `smtom` and `python` commands done by this process.

That saves importing torch for each command, and lets `samples.small` apply to them.
"""

import contextlib
import io
import os
import runpy
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner

from docs import samples
from smtom.cli import main

# A command saves its words and input, says where on descriptor 3, and waits for a line on 4.
_PRELUDE = r"""
set -euo pipefail
exec 3>&1 4<&0 >/dev/null </dev/null
hand_over() {
    local call; call=$(mktemp -d "$CALLS/XXXXXX")
    printf '%s\0' "$@" >"$call/words"
    cat >"$call/input"
    echo "$call" >&3
    read -r <&4
    cat "$call/output"
}
smtom() { hand_over smtom "$@"; }
python() { hand_over python "$@"; }
"""


def run_shell(code: str) -> None:
    """Run a block in the working folder. The first command that fails raises an error."""
    with (
        tempfile.TemporaryDirectory() as calls,
        subprocess.Popen(
            ["bash", "-c", _PRELUDE + code],
            env=os.environ | {"CALLS": calls},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as shell,
    ):
        for line in shell.stdout:
            call = Path(line.rstrip("\n"))
            words = (call / "words").read_text("utf-8").split("\0")[:-1]
            (call / "output").write_text(_output(words, (call / "input").read_bytes()), "utf-8")
            print(file=shell.stdin, flush=True)
    if shell.returncode:
        raise RuntimeError(f"This block failed:\n{code}")


def _output(words: list[str], given: bytes) -> str:
    match words:
        case ["smtom", *arguments] | ["python", "cli.py", *arguments]:
            return _smtom(arguments, given)
        case ["python", script, *arguments] if script.startswith("examples/"):
            return _example(script, arguments)
    raise RuntimeError(f"The tests cannot run {words}. Mark its block as not run.")


def _smtom(arguments: list[str], given: bytes) -> str:
    small = samples.small_options(main.commands[arguments[0]], arguments)
    result = CliRunner().invoke(main, [*arguments, *small], input=given, catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(f"smtom {' '.join(arguments)}\n{result.output}")
    return result.stdout


def _example(script: str, arguments: list[str]) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if sizes := samples.SMALL_EXAMPLES.get(Path(script).stem):
            runpy.run_path(script)["main"](*map(Path, arguments), **sizes)
        else:
            with patch("sys.argv", [script, *arguments]):
                runpy.run_path(script, run_name="__main__")
    return printed.getvalue()
