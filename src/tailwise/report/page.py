"""Findings -> one HTML file that needs no network, no script and no other file."""

from importlib.resources import files
from typing import Any


def percent(share: float) -> str:
    """As many digits as a small share needs, and no more."""
    if 0 < share < 0.0001:
        return "<0.01%"
    share = round(share, 9)  # an interval may end a rounding error short of 0 or 1
    if 0.995 <= share < 1:
        return f"{min(share, 0.999):.1%}"
    return f"{share:.{0 if share == 0 or share >= 0.0995 else 1 if share >= 0.00995 else 2}%}"


def render_page(findings: dict[str, Any]) -> bytes:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": percent, "number": "{:,}".format}
    folder = files("tailwise.report")
    template = environment.from_string((folder / "report.html.jinja").read_text(encoding="utf-8"))
    page = template.render(findings, style=(folder / "report.css").read_text(encoding="utf-8"))
    return page.encode("utf-8", "backslashreplace")  # file names need not be valid Unicode
