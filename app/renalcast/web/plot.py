"""The page's picture as a file, with no server or browser.

The page's own drawing code runs in an embedded JavaScript engine, so the two cannot drift apart.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import dukpy
import font_roboto
import resvg_py

from renalcast.clinical.vocabulary import Vocabulary
from renalcast.errors import RenalcastError
from renalcast.forecasts.answer import Answer
from renalcast.forecasts.request import ForecastRequest
from renalcast.web import STATIC_DIR
from renalcast.web.glossary import glossary


class InvalidPlot(RenalcastError):
    code = "invalid-plot"


def picture_svg(
    request: ForecastRequest, answer: Answer, vocabulary: Vocabulary, width: int = 960
) -> str:
    """Times are shown in the offset of `as_of`, and units follow the latest main result."""
    as_of = request.as_of or datetime.fromisoformat(answer["as_of"])
    engine = dukpy.JSInterpreter()
    engine.loader.register_path(str(STATIC_DIR))
    engine.run(
        str(STATIC_DIR / "picture" / "file.js"),
        request=request.model_dump(mode="json", by_alias=True, exclude_unset=True),
        answer=answer,
        glossary=glossary(vocabulary),
        offsetMinutes=(as_of.utcoffset() or timedelta()) // timedelta(minutes=1),
        width=width,
    )
    return str(engine.evaljs("markup"))


def _as_png(svg: str) -> bytes:
    # A server often has no fonts at all, and text would then vanish without a word.
    return resvg_py.svg_to_bytes(svg, zoom=2, font_dirs=[font_roboto.font_directory])


def _as_html(svg: str) -> bytes:
    head = '<meta charset="utf-8"><title>renalcast forecast</title>'
    return f'<!doctype html><html lang="en">{head}{svg}</html>'.encode()


_FORMATS: dict[str, Callable[[str], bytes]] = {
    ".svg": str.encode,
    ".png": _as_png,
    ".html": _as_html,
}


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InvalidPlot(f"--plot: end the file's name in one of {', '.join(_FORMATS)}.")


def write_plot(
    path: Path, request: ForecastRequest, answer: Answer, vocabulary: Vocabulary
) -> None:
    check_plot_path(path)
    content = _FORMATS[path.suffix.lower()](picture_svg(request, answer, vocabulary))
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InvalidPlot(f"--plot: cannot write {path}: {error.strerror}.") from None
