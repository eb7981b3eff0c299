"""The commands that list what fairjax has."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairjax.parts.settings import Part


def methods() -> None:
    """List each method with its settings, its citation and whether it needs the group at prediction."""
    from rich.console import Console
    from rich.markup import escape
    from rich.padding import Padding

    from fairjax import catalog
    from fairjax.parts.recipe import Finetune, Training
    from fairjax.parts.settings import Combination

    console = Console(highlight=False)

    def show(title: str, text: str, parts: Iterable["Part"], grid: Mapping[str, tuple[Any, ...]]) -> None:
        console.print(f"[bold]{title}[/bold]  {escape(text)}")
        for part in parts:
            for field, setting in part.settings().items():
                values = ",".join(str(value) for value in grid.get(part.key(field), [part.values()[field]]))
                choices = f" ({' or '.join(setting.choices)})" if setting.choices else ""
                if space := setting.search:
                    choices += f" (--search draws from {space.low:g} to {space.high:g})"
                line = f"[cyan]{part.key(field)}={values}[/cyan]  {escape(setting.help + choices)}"
                console.print(Padding(line, (0, 0, 0, 4), expand=False))

    for name, entry in catalog.CATALOG.items():
        text = entry.summary + (f" ({entry.citation})." if entry.citation else ".")
        text += " Needs the group at prediction." if entry.needs_group else ""
        default = Combination.of(entry.method)
        show(name, text, default.parts, default.grid)
    console.print("\nMethods join with +, as in gate+rw-eo. Change a setting with --set KEY=V1,V2.\n")
    show("Every method", "has these settings too.", [Training()], catalog.BASE_GRID)
    defaults = ", ".join(f"{key}={values[0]}" for key, values in catalog.FINETUNING_GRID.items())
    show("--finetune", f"starts from {defaults}, and adds these.", [Finetune()], {})


def metrics() -> None:
    """List each metric with its meaning, and the options that take it."""
    from rich.console import Console

    from fairjax.metrics.registry import METRICS

    console = Console(highlight=False)
    headings = {"performance": "For --performance", "fairness": "For --metric", "other": "In tables only"}
    for role, heading in headings.items():
        console.print(f"[bold]{heading}[/bold]")
        for name, metric in METRICS.items():
            if metric.role == role:
                needs = f" It needs --{metric.needs}." if metric.needs in ("positive", "identity") else ""
                arrow = "↑" if metric.higher_is_better else "↓"
                console.print(f"  [cyan]{name}[/cyan] {arrow}  {metric.meaning}.{needs}")
    console.print("\nAn audit's --limit takes any of them. The arrow points to the better end.")
