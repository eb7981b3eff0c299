"""MkDocs hooks that generate the reference pages, and add the README and the changelog to the site."""

import inspect
import re
from pathlib import Path

import typer
from mkdocs.structure.files import File

import fairjax
from fairjax.cli import app

ROOT = Path(__file__).parent.parent
ROOT_PAGES = {"README.md": "readme.md", "CHANGELOG.md": "changelog.md"}
MODULES = [name for name in fairjax.__all__ if inspect.ismodule(getattr(fairjax, name))]


def on_config(config):
    """Add a page for each public module to the navigation."""
    (reference,) = (section["Reference"] for section in config.nav if "Reference" in section)
    reference.extend(f"reference/{name}.md" for name in MODULES)


def on_files(files, config):
    """Add the pages that have no file in docs/."""
    pages = {"reference/cli.md": command_page(), "reference/fairjax.md": package_page()}
    pages |= {f"reference/{name}.md": module_page(getattr(fairjax, name)) for name in MODULES}
    for source, target in ROOT_PAGES.items():
        pages[target] = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))


def on_page_markdown(markdown, **_):
    """Point links to the README and the changelog at their copies in the site."""
    for source, target in ROOT_PAGES.items():
        markdown = re.sub(rf"\]\((?:\.\./)?((?:\.\./)*){re.escape(source)}", rf"](\1{target}", markdown)
    return markdown


def package_page():
    """Return the reference of the top-level names: the functions, then the classes."""
    names = [name for name in fairjax.__all__ if name not in MODULES]
    names.sort(key=lambda name: (name[0].isupper(), name))
    return "\n\n".join(["# fairjax", *(f"::: fairjax.{name}" for name in names)])


def module_page(module):
    """Return the reference of a public module."""
    entries = [f"::: {module.__name__}.{name}" for name in module.__all__]
    return "\n\n".join([f"# {module.__name__}", inspect.getdoc(module), *entries])


def command_page():
    """Return the reference of the command line, from its help."""
    lines = ["# Command line"]
    for name, command in typer.main.get_command(app).commands.items():
        lines += ["", f"## fairjax {name}", "", command.help, ""]
        if command.params:
            lines += ["| Argument | Default | Meaning |", "| --- | --- | --- |"]
            lines += map(parameter_row, command.params)
    return "\n".join(lines)


def parameter_row(parameter):
    """Return the table row of an argument or a flag."""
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
