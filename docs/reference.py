"""Builds the API reference from the docstrings: python docs/reference.py FOLDER"""

import inspect
import re
import sys
from pathlib import Path
from typing import Any

import pdoc
from jax.typing import ArrayLike

in_full = inspect.formatannotation


def briefly(annotation: Any, *_: Any) -> str:
    """As the source writes it. Spelt out, one array type fills a line."""
    text = in_full(annotation).replace(in_full(ArrayLike).removesuffix("]"), "Union[ArrayLike")
    text = re.sub(
        r"Union\[ArrayLike(, NoneType)?\]", lambda found: "ArrayLike" + " | None" * bool(found[1]), text
    )
    text = re.sub(
        r"Union\[numpy\._typing[^=]*?_NestedSequence\[complex \| bytes \| str\]\]", "ArrayLike", text
    )
    return re.sub(
        r"\b(jaxtyping|jaxlib|jax|collections\.abc|optax|flax|pandas|numpy)(\.\w+)*\.(?=\w)", "", text
    )


if __name__ == "__main__":
    inspect.formatannotation = pdoc.doc.formatannotation = briefly
    pdoc.render.configure(docformat="google", show_source=False)
    pdoc.pdoc("fairjax", output_directory=Path(sys.argv[1]))
