"""Spreadsheets, turned into text."""

import csv
import io
import zipfile
from pathlib import Path
from typing import Any

from assaykit.errors import InputError
from assaykit.io.files import check_expansion, open_binary, seekable, suffix

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_LONGEST_NOTE = 20


def is_workbook(path: Path) -> bool:
    """Sequencing providers call tab-separated text .xls, so that Excel opens it."""
    if suffix(path) not in SPREADSHEET_SUFFIXES:
        return False
    with open_binary(path) as stream:
        return stream.read(2) in (b"PK", b"\xd0\xcf")


def sheet_as_text(path: Path) -> bytes:
    """The first sheet that has a table, tab-separated, so that it is read like any other table."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(source := seekable(path)):
            size = sum(part.file_size for part in zipfile.ZipFile(source).filelist)
            check_expansion(path, size, path.stat().st_size)
        book, rows = CalamineWorkbook.from_object(seekable(path)), list[Any]()
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python() if sheet.width > 1 or not rows else rows
            # A few lines in one column are a note on the sheets that follow.
            if sheet.width > 1 or len(rows) > _LONGEST_NOTE:
                break
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable spreadsheet: {error}") from error
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode()
