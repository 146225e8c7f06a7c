"""Questions in, rows out: files, Hub data sets, lists and data frames."""

from anchorlens.sources.questions import load_questions
from anchorlens.sources.reading import Source, as_json, read_rows
from anchorlens.sources.rows import questions_from_rows
from anchorlens.sources.writing import check_output, rows_frame, write_rows

__all__ = [
    "Source",
    "as_json",
    "check_output",
    "load_questions",
    "questions_from_rows",
    "read_rows",
    "rows_frame",
    "write_rows",
]
