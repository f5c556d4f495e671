"""Self-contained HTML pages for reports."""

import base64
import html
import io
from collections.abc import Iterable

from matplotlib.figure import Figure

from kseq.data.files import PathLike, atomic_write

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 56rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: .2rem .8rem; border-bottom: 1px solid #ddd; text-align: left }}
.scores td, .scores thead th {{ text-align: right }}
.warning {{ background: #fff3cd; padding: .5rem .8rem }}
img {{ width: 100%; display: block; margin: 1rem 0 }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def write_page(path: PathLike, title: str, sections: Iterable[str]) -> None:
    """Writes an HTML page. `title` is plain text, and `sections` are HTML."""
    page = _PAGE.format(title=html.escape(title), body="\n".join(sections))
    with atomic_write(path) as scratch:
        scratch.write_text(page, "utf-8")


def image_tag(figure: Figure, description: str) -> str:
    """Returns an `<img>` tag that embeds `figure` as a PNG, with `description` as its alt text."""
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=150)
    encoded = base64.b64encode(content.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{encoded}">'
