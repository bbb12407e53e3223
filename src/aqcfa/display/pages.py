"""What every HTML page is made with: the templates, and figures and tables held in the page."""

import io
from base64 import b64encode
from typing import Any

import jinja2

from aqcfa.display.figures.style import DOTS_PER_INCH, Plot
from aqcfa.display.tables.formats import FORMATS
from aqcfa.display.tables.html import html_grid
from aqcfa.display.tables.table import Table
from aqcfa.display.words import counted, listed


def environment(*packages: str) -> jinja2.Environment:
    """Look for templates in each package's folder `page`, and then in this one's."""
    loaders = [jinja2.PackageLoader(name, "page") for name in (*packages, "aqcfa.display")]
    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals |= {"grid": html_grid, "downloads": _downloads}
    made.filters |= {"counted": counted, "listed": listed}
    return made


def saved(plot: Plot, ending: str) -> bytes:
    content = io.BytesIO()
    undated = {"CreationDate": None} if ending == "pdf" else None
    plot.figure.savefig(content, format=ending, dpi=DOTS_PER_INCH, metadata=undated)
    return content.getvalue()


def embedded(plot: Plot, png: bytes) -> dict[str, Any]:
    size = plot.figure.get_size_inches() * DOTS_PER_INCH
    return {"caption": plot.caption, "image": b64encode(png).decode(), "size": size}


def _downloads(table: Table) -> dict[str, str]:
    return {
        ending: b64encode(render(table).encode()).decode() for ending, render in FORMATS.items()
    }
