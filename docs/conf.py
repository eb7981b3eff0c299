"""The Sphinx configuration. The pages are plain Markdown, and these hooks add what only the site needs."""

import ast
import inspect
import re
import textwrap

import typer

import fairjax
from fairjax.cli import app as command_line

# Sphinx warns of a page that is missing from the navigation, and of an entry that has no page.
MODULES = [name for name in fairjax.__all__ if inspect.ismodule(getattr(fairjax, name))]
NAVIGATION = {
    "Tutorials": "tutorial tutorial-objective",
    "How to": "usage inputs multilabel encoders finetuning serving audit any-model repair sklearn "
    "studies extending hooks debugging models functions",
    "Methods": "methods balancing dmix",
    "Evaluation": "report metrics uncertainty",
    "Replications": "replications/corpora replications/balancing replications/dmix "
    "replications/authors-rules replications/defaults",
    "Reference": " ".join(f"reference/{name}" for name in ["cli", "fairjax", *MODULES]),
    "Project": "overview limits speed architecture changes",
}

project = "fairjax"
release = fairjax.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
smartquotes = False  # it would turn the dashes of a --flag into one
default_role = "literal"
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    # scikit-learn and Flax add these to their subclasses.
    "exclude-members": "set_fit_request, set_predict_request, set_predict_proba_request, set_score_request, "
    "parent, scope",
}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # signature_as_written adds them
maximum_signature_line_length = 100
napoleon_use_ivar = True
napoleon_use_param = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"fairjax {release}"
html_static_path = ["static"]
html_css_files = ["style.css"]
html_copy_source = False
html_show_copyright = False


def setup(app):
    app.connect("source-read", prepare_page)
    app.connect("include-read", lambda app, path, parent, source: prepare_page(app, None, source))
    app.connect("autodoc-process-signature", signature_as_written)
    app.connect("autodoc-process-docstring", escape_docstring, priority=100)  # before napoleon


def prepare_page(app, name, source):
    """Fill in the generated sections, and redirect links that are written for the repository."""
    text = source[0]
    text = re.sub(r"\]\((\.\./)+README\.md", "](/overview.md", text)
    text = re.sub(r"\]\((\.\./)*CHANGELOG\.md", "](/changes.md", text)
    text = re.sub(r"\]\([\w./]+\.md(#fairjax\.[\w.]+)\)", r"](\1)", text)
    if name == "index":
        text += navigation()
    elif name == "reference/fairjax":
        text = text.replace("<!-- names -->", top_level_names())
    elif name == "reference/cli":
        text = text.replace("<!-- commands -->", commands())
    source[0] = text


def navigation():
    """Return a hidden table of contents for each section of the sidebar."""
    lines = []
    for caption, pages in NAVIGATION.items():
        entries = ["Overview <overview>" if page == "overview" else page for page in pages.split()]
        lines += ["", "```{toctree}", ":hidden:", f":caption: {caption}", *entries, "```"]
    return "\n".join(lines)


def top_level_names():
    """Return the reference of the package's functions and classes, which load on first use."""
    sections = {"function": [], "class": []}
    for name in fairjax.__all__:
        if name not in MODULES:
            kind = "class" if inspect.isclass(getattr(fairjax, name)) else "function"
            sections[kind].append(f"```{{eval-rst}}\n.. auto{kind}:: fairjax.{name}\n```")
    return "\n\n".join(["## Functions", *sections["function"], "## Classes", *sections["class"]])


def commands():
    """Return the reference of the command line."""
    lines = []
    for name, command in typer.main.get_command(command_line).commands.items():
        lines += ["", f"## `fairjax {name}`", "", command.help, ""]
        if command.params:
            lines += ["| Argument | Default | Meaning |", "| --- | --- | --- |"]
            lines += map(parameter_row, command.params)
    return "\n".join(lines)


def parameter_row(parameter):
    """Return the table row of a command's argument or flag."""
    is_flag = parameter.opts[0].startswith("-")
    names = parameter.opts + parameter.secondary_opts if is_flag else [parameter.name.upper()]
    if parameter.required:
        default = "required"
    elif isinstance(parameter.show_default, str):
        default = parameter.show_default
    elif parameter.default is None or parameter.default is False:
        default = ""
    else:
        default = f"`{parameter.default}`"
    return f"| {', '.join(f'`{name}`' for name in names)} | {default} | {parameter.help or ''} |"


def signature_as_written(app, kind, name, value, options, signature, returns):
    """Return a signature with the source's annotations, because one evaluated array type fills a line."""
    if kind == "class" and signature and re.search(r"[( ]_\w", signature):
        return "", None  # its private fields mean that users never construct it
    if kind not in ("function", "method") or not inspect.isfunction(value):
        return None
    node = ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]
    arguments = re.sub(r"^self\b(, /)?(, )?", "", ast.unparse(node.args))
    return f"({arguments})", node.returns and ast.unparse(node.returns)


def escape_docstring(app, kind, name, value, options, lines):
    """Escape what reStructuredText would misread in plain prose, such as |x| and `Step`s."""

    def escape(found):
        if found["code"]:
            return found["code"] + (r"\ " if found["suffix"] is not None else "")
        return "\\" + found[0]

    is_example = False
    for number, line in enumerate(lines):
        is_example = line.lstrip().startswith(">>>") or (is_example and bool(line.strip()))
        if not is_example:
            lines[number] = re.sub(r"(?P<code>`[^`]+`)(?P<suffix>(?=[\w\[(]))?|[|*]", escape, line)
    if lines and kind in ("attribute", "property"):
        lines[:0] = ["..", ""]  # napoleon would take the words before a colon for a type
