"""The XML around the rows of a workbook that has one sheet."""

from etl.formats.excel.cell_xml import FORMATS

SHEET = "xl/worksheets/sheet1.xml"
SHEET_END = "</sheetData></worksheet>"

_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_LINKS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_FIRST_OWN_FORMAT = 164
_TEXT_FORMAT = 49


def around_sheet(name: str) -> dict[str, str]:
    """Return all other parts, by their paths, for a sheet whose name is escaped."""
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_TYPE}.sheet.main+xml"/>'
        f'<Override PartName="/{SHEET}" ContentType="{_TYPE}.worksheet+xml"/>'
        f'<Override PartName="/xl/styles.xml" ContentType="{_TYPE}.styles+xml"/></Types>',
        "_rels/.rels": _links(officeDocument="xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_LINKS}">'
        "<bookViews><workbookView/></bookViews>"
        f'<sheets><sheet name="{name}" sheetId="1" r:id="rId1"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": _links(
            worksheet=SHEET.removeprefix("xl/"), styles="styles.xml"
        ),
        "xl/styles.xml": _styles(),
    }
    return {path: _DECLARATION + xml for path, xml in parts.items()}


def sheet_start(widths: list[int]) -> str:
    """Begin a sheet whose header stays in view, with columns so many characters wide."""
    columns = "".join(
        f'<col min="{number}" max="{number}" width="{width}" customWidth="1"/>'
        for number, width in enumerate(widths, 1)
    )
    return (
        f'{_DECLARATION}<worksheet {_MAIN}><sheetViews><sheetView workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
        f"</sheetView></sheetViews><cols>{columns}</cols><sheetData>"
    )


def _links(**targets: str) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_LINKS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets.items(), 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'


def _styles() -> str:
    """Define the general style, those of text and of the header, and one for each format.

    A cell in the text format stays text even when somebody edits it.
    """
    formats = dict(enumerate(FORMATS, _FIRST_OWN_FORMAT))
    styles = [(0, 0), (_TEXT_FORMAT, 0), (_TEXT_FORMAT, 1), *((each, 0) for each in formats)]
    font = '<sz val="11"/><name val="Calibri"/>'
    lists = {
        "numFmts": [f'<numFmt numFmtId="{n}" formatCode="{code}"/>' for n, code in formats.items()],
        "fonts": [f"<font>{font}</font>", f"<font><b/>{font}</font>"],
        "fills": [f'<fill><patternFill patternType="{p}"/></fill>' for p in ("none", "gray125")],
        "borders": ["<border><left/><right/><top/><bottom/><diagonal/></border>"],
        "cellStyleXfs": ['<xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'],
        "cellXfs": [
            f'<xf numFmtId="{number}" fontId="{bold}" fillId="0" borderId="0" xfId="0" '
            'applyNumberFormat="1" applyFont="1"/>'
            for number, bold in styles
        ],
        "cellStyles": ['<cellStyle name="Normal" xfId="0" builtinId="0"/>'],
    }
    xml = (f'<{tag} count="{len(items)}">{"".join(items)}</{tag}>' for tag, items in lists.items())
    return f"<styleSheet {_MAIN}>{''.join(xml)}</styleSheet>"
