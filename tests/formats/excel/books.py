"""Workbooks for the tests: from other libraries, or around XML that is given."""

import io
import zipfile

import openpyxl
import xlsxwriter


def by_openpyxl(path, rows, formats=None, title="Data", **others):
    """Save rows, with a number format for some columns by their letters, and further sheets."""
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = title
    for row in rows:
        sheet.append(row)
    for letter, code in (formats or {}).items():
        for cell in sheet[letter]:
            cell.number_format = code
    for name, its_rows in others.items():
        other = book.create_sheet(name)
        for row in its_rows:
            other.append(row)
    book.save(path)
    return path


def by_xlsxwriter(path, rows, top=0, left=0, **options):
    """Save rows as Excel does, with a table of shared strings unless in `constant_memory`."""
    plain = {"strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(path, {"default_date_format": "d-mmm-yy", **plain, **options}) as book:
        sheet = book.add_worksheet("Data")
        for number, row in enumerate(rows, top):
            sheet.write_row(number, left, row)
    return path


def with_parts(path, parts):
    """Put other bytes in the place of some parts of a workbook."""
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, parts.get(name, old.read(name)))
    return path


def around(path, sheet, strings="<sst/>"):
    """Save a workbook with this XML of its sheet and of its shared strings."""
    by_xlsxwriter(path, [["text"]])
    return with_parts(path, {"xl/worksheets/sheet1.xml": sheet, "xl/sharedStrings.xml": strings})
