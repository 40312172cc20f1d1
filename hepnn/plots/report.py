"""One self-contained HTML page, and the plots beside it."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from hepnn.core.tables import ReportTable


@dataclass
class Picture:
    name: str
    caption: str
    png: str
    wide: bool


@dataclass
class Section:
    title: str
    pictures: list[Picture] = field(default_factory=list)
    tables: list[ReportTable] = field(default_factory=list)


@dataclass
class Page:
    title: str
    subtitle: str
    headline: Sequence[tuple[str, str]]
    checks: Sequence[Mapping[str, str]]
    """Each with its `name`, `result` and `text`."""
    sections: Sequence[Section]
    listing: str = ""


def save_picture(figure: Figure, folder: Path, name: str, caption: str) -> Picture:
    """Write the figure as PNG and PDF."""
    folder.mkdir(exist_ok=True)
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a label in any script is fine
        figure.savefig(image, format="png", dpi=100, pil_kwargs={"compress_level": 3})
        figure.savefig(folder / f"{name}.pdf")
    (folder / f"{name}.png").write_bytes(image.getvalue())
    return Picture(
        name, caption, base64.b64encode(image.getvalue()).decode(), figure.get_figwidth() > 10
    )


def write_page(page: Page, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hepnn.plots", "."), autoescape=True
    )
    path.write_text(environment.get_template("report.html").render(page=page), encoding="utf-8")
