"""Running the examples in the docs."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def read_page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def code_blocks(name):
    """Return the language and the code of each fenced block on a page."""
    return re.findall(r"^```(\w*)\n(.*?)^```", read_page(name), re.MULTILINE | re.DOTALL)


def run_page(name, run_command=None, **given):
    """Run a page's Python blocks in order, as one script, and return its variables.

    `run_command` gets the arguments of each `fairjax` command in the shell blocks between them.
    """
    variables = {"__name__": "page", **given}
    for language, code in code_blocks(name):
        if language == "python":
            exec(compile(code, name, "exec"), variables)
        elif language == "sh" and run_command:
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("fairjax "):
                    run_command(*shlex.split(line, comments=True)[1:])
    return variables
