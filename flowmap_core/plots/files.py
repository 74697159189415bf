"""Saving figures as PNG, and as PDF with editable text."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fontTools.ttLib import TTFont
from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure

FALLBACK_FONTS = ["Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Droid Sans Fallback"]
RC: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # saves measuring every tick label to place each title
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # keeps text editable
}

logger = logging.getLogger(__name__)


@contextmanager
def plain_font() -> Iterator[list[str]]:
    """Font families: DejaVu Sans without its layout tables, then those for the letters it lacks.

    Cutting those tables down for each PDF takes a third of the job's time, and their ligatures
    make words such as "flow" hard to edit.
    """
    installed = font_manager.fontManager.ttflist
    fallbacks = [name for name in FALLBACK_FONTS if any(font.name == name for font in installed)]
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "plain.ttf"))
        with TTFont(font_manager.findfont("DejaVu Sans"), recalcTimestamp=False) as font:
            for table in {"GSUB", "GPOS", "GDEF", "MATH"} & set(font.keys()):
                del font[table]
            font.save(path)
        # The name is this file's alone, because Matplotlib remembers where it found each name.
        entry = font_manager.FontEntry(path, name=Path(folder).name, size="scalable")
        installed.append(entry)
        try:
            yield [entry.name, *fallbacks]
        finally:
            installed.remove(entry)


def save(figures: Iterator[tuple[str, Figure]], folder: Path, dpi: int) -> None:
    folder.mkdir(exist_ok=True)
    with plain_font() as family, rc_context({**RC, "font.family": family}):
        for name, figure in figures:
            figure.savefig(folder / f"{name}.png", dpi=dpi, pil_kwargs={"compress_level": 2})
            figure.set_layout_engine(None)  # the layout is settled; the PDF need not repeat it
            figure.savefig(folder / f"{name}.pdf", dpi=dpi, metadata={"CreationDate": None})
            logger.info("Drew %s", name)
