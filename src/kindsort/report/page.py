"""One HTML file that works offline, from a template."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from kindsort import __version__
from kindsort.output import legible, run_id

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("kindsort.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"default": lambda array: array.tolist()}


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template that extends page.html. All text in `values` is escaped."""
    page = _TEMPLATES.get_template(template).render(
        version=__version__, plotly=_plotly, run_id=run_id(path.parent), **values
    )
    path.write_text(legible(page), encoding="utf-8")


def _plotly() -> Markup:
    # The browser draws the charts; importing a plotting library would cost a third of a short run.
    package = find_spec("plotly")
    assert package and package.origin
    script = Path(package.origin).with_name("package_data") / "plotly.min.js"
    return Markup(script.read_text(encoding="utf-8"))
