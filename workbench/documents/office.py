"""Conversion of Word documents to Markdown, and of workbooks to CSV."""

import csv
import re
from io import BytesIO, StringIO
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, PasswordError, SheetVisibleEnum

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count, join_paragraphs
from workbench.documents.types import Document, EncryptedDocumentError

MAX_UNCOMPRESSED_BYTES = 500_000_000
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin"}
_ODS_MEDIA_TYPE = b"application/vnd.oasis.opendocument.spreadsheet"
_FIELD_TAG_PATTERN = re.compile(rb"""</?w:fldSimple(?:[^<>"]|"[^<"]*")*+>""")
_UNCALCULATED_FORMULA_PATTERN = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")


def read_office_file(data: bytes) -> Document:
    """Convert a Word document or a workbook to text. `data` is a ZIP or OLE container.

    Raises WorkbenchError if the file is encrypted, too large or in an unsupported format.
    """
    if not data.startswith(b"PK"):
        return _read_ole_file(data)
    archive = ZipFile(BytesIO(data))
    # The parsers may not enforce these declared sizes, so the subprocess also has a memory limit.
    if sum(part.file_size for part in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
        raise WorkbenchError(f"The uncompressed size exceeds {MAX_UNCOMPRESSED_BYTES // 10**6} MB.")
    part_names = archive.namelist()
    if any(part_name.startswith("word/document") for part_name in part_names):
        return _read_word_document(archive)
    if _WORKBOOK_PARTS & set(part_names) or (
        "mimetype" in part_names and archive.read("mimetype") == _ODS_MEDIA_TYPE
    ):
        return _read_workbook(data, _build_formula_notice(archive))
    raise WorkbenchError("The file is a ZIP archive, but neither a Word document nor a workbook.")


def _read_ole_file(data: bytes) -> Document:
    """Convert `data` as an .xls workbook. Raises WorkbenchError if it is a .doc or encrypted OOXML file.

    The formats are distinguished by their stream names, which the OLE container stores in UTF-16.
    """
    if "EncryptedPackage".encode("utf-16-le") in data:
        raise EncryptedDocumentError
    if "WordDocument".encode("utf-16-le") in data:
        raise WorkbenchError("The file is in the legacy Word format (.doc). Save it as .docx.")
    return _read_workbook(data)


def _read_word_document(archive: ZipFile) -> Document:
    import mammoth

    from workbench.documents.html import convert_html_to_markdown

    conversion_result = mammoth.convert_to_html(
        _copy_without_media_and_field_tags(archive),
        convert_image=mammoth.images.img_element(lambda image: {}),
        style_map="p.Title => h1:fresh\ncomment-reference => sup",
        include_embedded_style_map=False,
    )
    text = convert_html_to_markdown(conversion_result.value)
    has_equations = any("oMath" in message.message for message in conversion_result.messages)
    notice = "[The document's equations are left out here.]" if has_equations else ""
    return Document(format_count(len(text.split()), "word"), join_paragraphs(notice, text))


def _copy_without_media_and_field_tags(archive: ZipFile) -> BytesIO:
    """Copy `archive` with empty media files and without `w:fldSimple` tags.

    Mammoth would drop the text inside those tags, such as a caption number or a mail-merge value.
    """
    with ZipFile(buffer := BytesIO(), "w") as output_archive:
        for part_name in archive.namelist():
            content = b"" if part_name.startswith("word/media/") else archive.read(part_name)
            output_archive.writestr(part_name, _FIELD_TAG_PATTERN.sub(b"", content))
    return buffer


def _read_workbook(data: bytes, notice: str = "") -> Document:
    try:
        workbook = CalamineWorkbook.from_filelike(BytesIO(data))
    except PasswordError:
        raise EncryptedDocumentError from None
    sections = [notice] if notice else []
    for metadata in workbook.sheets_metadata:
        sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
        hidden_suffix = "" if metadata.visible == SheetVisibleEnum.Visible else ", hidden"
        range_label = (
            f"from row {sheet.start[0] + 1}, column {sheet.start[1] + 1}" if sheet.start else "empty"
        )
        sections.append(
            f"[Sheet {metadata.name}{hidden_suffix}, {range_label}]\n{_format_sheet_as_csv(sheet)}"
        )
    return Document(format_count(len(workbook.sheet_names), "sheet"), "\n".join(sections))


def _build_formula_notice(archive: ZipFile) -> str:
    sheet_contents = (
        archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/sheet")
    )
    if any(map(_UNCALCULATED_FORMULA_PATTERN.search, sheet_contents)):
        return "[Some formulas have no saved result, so their cells are blank here.]"
    return ""


def _format_sheet_as_csv(sheet: CalamineSheet) -> str:
    buffer = StringIO()
    rows = sheet.to_python(preserve_errors=True)
    csv.writer(buffer, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
    return buffer.getvalue()


def _format_cell(cell: object) -> object:
    if isinstance(cell, float):
        return f"{cell:.15g}"  # Excel's precision, which hides floating-point rounding errors
    return cell.value if isinstance(cell, CellError) else cell
