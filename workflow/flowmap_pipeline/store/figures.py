"""Saving figures as PNG, and as PDF with editable text."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from fontTools.subset import Options
from matplotlib import font_manager, rc_context
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from flowmap_core.result import Key

FALLBACK_FONTS = ["Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Droid Sans Fallback"]
RC: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # saves measuring every tick label to place each title
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # keeps text editable
}
LAYOUT_TABLES = {"GDEF", "GPOS", "GSUB", "MATH", "kern"}
Drawing = Callable[[], Figure]
INHERITED: dict[str, Drawing] = {}  # in a worker

logger = logging.getLogger(__name__)


@contextmanager
def drawn(draw: Drawing) -> Iterator[Figure]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    family = ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed)]
    with rc_context({**RC, "font.family": family}):
        figure = draw()
        for text in texts(figure):
            text.set_fontfeatures(["-liga"])  # a ligature makes a word such as "flow" hard to edit
        yield figure


def texts(artist: Artist) -> Iterator[Text]:
    """Like ``findobj``, without making the ticks of the axes that a map does not show."""
    if isinstance(artist, Text):
        yield artist
    if not isinstance(artist, Axis) or getattr(artist.axes, "axison", True):
        for child in artist.get_children():
            yield from texts(child)


def as_png(figure: Figure, dpi: int) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 1})
    return buffer.getvalue()


def save(draw: Drawing, png: Path, pdf: Path, dpi: int) -> None:
    # A PDF places each letter itself. Cutting these tables down for it would take a sixth of the
    # time, and Matplotlib has no option for them.
    dropped = getattr(Options, "_drop_tables_default", [])
    dropped.extend(LAYOUT_TABLES.difference(dropped))
    with drawn(draw) as figure:
        png.write_bytes(as_png(figure, dpi))
        figure.set_layout_engine(None)  # the layout is settled; the PDF need not repeat it
        figure.savefig(pdf, dpi=dpi, metadata={"CreationDate": None})
    logger.info("Drew %s", png.name)


def save_section(
    draw: Callable[[Any], Figure], adata: Any, figures: Sequence[Path], section: Path, dpi: int
) -> None:
    """Write an optional analysis's PNG and PDF, and its section of the report as JSON."""
    # Under the workflow a job writes to a temporary name, which ends in the final one.
    name, (png, pdf) = section.name.split(".")[-2], figures
    save(lambda: draw(adata), png, pdf, dpi)
    files = {"figure": f"{name}.png", "table": f"{name}.tsv"}
    section.write_text(json.dumps(Key.SECTIONS.of(adata)[name] | files, indent=2), "utf-8")


def save_all(drawings: Mapping[str, Drawing], folder: Path, dpi: int, workers: int = 1) -> None:
    """Matplotlib draws on one core, so each worker is a fork, which inherits the drawings."""
    folder.mkdir(exist_ok=True)
    names = list(drawings)[::-1]  # the slowest are listed last
    if workers == 1 or sys.platform != "linux":
        for name in names:
            save_named(folder, dpi, name, drawings)
        return
    with ProcessPoolExecutor(workers, get_context("fork"), INHERITED.update, (drawings,)) as pool:
        list(pool.map(partial(save_named, folder, dpi), names))


def save_named(
    folder: Path, dpi: int, name: str, drawings: Mapping[str, Drawing] = INHERITED
) -> None:
    save(drawings[name], folder / f"{name}.png", folder / f"{name}.pdf", dpi)
