"""A small font for the print figures."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
from fontTools import subset


@contextmanager
def font_for(text: str) -> Iterator[Path]:
    """DejaVu Sans, cut down to `text`.

    matplotlib cuts a font down again for every PDF, which on the whole font takes longer than drawing does.
    """
    options = subset.Options(glyph_names=True, recommended_glyphs=True, notdef_outline=True, name_IDs=["*"])
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=text)
    whole = Path(mpl.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    # matplotlib keeps the file open, and Windows will not delete an open file.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, whole.name)
        with subset.load_font(whole, options) as font:
            subsetter.subset(font)
            font.save(path)
        yield path
