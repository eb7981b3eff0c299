"""The Sphinx configuration. The pages are plain Markdown, and these hooks add what only the site needs."""

import ast
import inspect
import re
import textwrap

import typer

import fairjax
from fairjax import catalog
from fairjax.cli import app as command_line
from fairjax.parts.recipe import Finetune, Training
from fairjax.parts.settings import Combination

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
    "Reference": " ".join(f"reference/{name}" for name in ["cli", "methods", "fairjax", *MODULES]),
    "Project": "overview limits speed architecture changes",
}
# These classes inherit public members from a class that has no entry.
WITH_PRIVATE_BASES = {"Evaluation", "MultiLabelResults", "Results", "Study"}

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
    elif name == "reference/methods":
        text = text.replace("<!-- methods -->", method_table())
        text = text.replace("<!-- training -->", setting_table({"": Training().over(**catalog.BASE_GRID)}))
        text = text.replace("<!-- finetune -->", setting_table({"": Finetune()}))
        methods = {name: entry.method for name, entry in catalog.CATALOG.items()}
        text = text.replace("<!-- settings -->", setting_table(methods))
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
            options = "\n   :inherited-members: object, Mapping" if name in WITH_PRIVATE_BASES else ""
            sections[kind].append(f"```{{eval-rst}}\n.. auto{kind}:: fairjax.{name}{options}\n```")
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


def method_table():
    """Return the catalogue of methods."""
    lines = ["| Method | Summary | Source | Needs the group |", "| --- | --- | --- | --- |"]
    for name, entry in catalog.CATALOG.items():
        lines.append(f"| `{name}` | {entry.summary} | {entry.citation} | {'yes' * entry.needs_group} |")
    return "\n".join(lines)


def setting_table(methods):
    """Return a row for each setting of these methods, with its default grid and its search range."""
    meanings, grids, ranges = {}, {}, {}
    for name, method in methods.items():
        method = Combination.of(method)
        for part in method.parts:
            for field, setting in part.settings().items():
                key = part.key(field)
                choices = f" ({', '.join(map(as_typed, setting.choices))})" if setting.choices else ""
                meanings[key] = setting.help + choices
                grid = method.grid.get(key, [part.values()[field]])
                grids.setdefault(key, {})[name] = ", ".join(map(as_typed, grid))
                ranges.setdefault(key, {})[name] = search_range(setting.search)
    rows = [f"| `{key}` | {cell(grids[key])} | {cell(ranges[key])} | {meanings[key]} |" for key in meanings]
    return "\n".join(["| Setting | Default | Search range | Meaning |", "| --- | --- | --- | --- |", *rows])


def as_typed(value):
    """Return a setting's value as `--set` takes it."""
    return f"`{str(value).lower()}`" if isinstance(value, str | bool) else f"{value:g}"


def search_range(space):
    return f"{space.low:g} to {space.high:g}{', log' * space.log}" if space else ""


def cell(texts):
    """Return the first method's text, and then that of each method that differs from it."""
    usual = next(iter(texts.values()))
    others = [f"{text} for `{name}`" for name, text in texts.items() if text != usual]
    return "; ".join(filter(None, [usual, *others]))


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
