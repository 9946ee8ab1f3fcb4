"""Builds small valid images, PDFs and Office documents as bytes."""

from io import BytesIO

from PIL import Image


def save_to_bytes(save):
    """Return the bytes that `save(file)` writes."""
    buffer = BytesIO()
    save(buffer)
    return buffer.getvalue()


def build_image(size=(40, 30), format="PNG", mode="RGB", color="red", **options):
    """Return a solid-colour image. `options` go to `Image.save`."""
    return save_to_bytes(lambda file: Image.new(mode, size, color).save(file, format, **options))


def build_scanned_pdf(page_count):
    """Return a PDF with `page_count` image-only pages."""
    first, *rest = (Image.new("L", (120, 170), number) for number in range(page_count))
    return save_to_bytes(lambda file: first.save(file, "PDF", save_all=True, append_images=rest))


def build_pdf(*pages, trailer="", catalog="", page_entries=""):
    """Return a PDF with one page per string in `pages`.

    `trailer`, `catalog` and `page_entries` are raw PDF syntax to insert into those dictionaries.
    """
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for text in pages:
        stream = f"BT /F 12 Tf 50 700 Td ({text}) Tj ET"
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {len(objects) + 2} 0 R "
            f"/Resources << /Font << /F 3 0 R >> >> {page_entries} >>",
            f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        ]
    body, xref_entries = "%PDF-1.4\n", ""
    for number, content in enumerate(objects, 1):
        xref_entries += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    return (
        f"{body}xref\n0 {size}\n0000000000 65535 f \n{xref_entries}"
        f"trailer\n<< /Size {size} /Root 1 0 R {trailer} >>\nstartxref\n{len(body)}\n%%EOF\n"
    ).encode("cp1252")


def build_docx(heading, paragraph, rows, comment=""):
    """Return a Word document with a heading, a bullet with an optional `comment`, an image and a table."""
    import docx

    document = docx.Document()
    document.add_heading(heading, 1)
    item = document.add_paragraph(paragraph, "List Bullet")
    if comment:
        document.add_comment(item.runs, comment)
    document.add_picture(BytesIO(build_image()))
    table = document.add_table(0, len(rows[0]))
    for row in rows:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    return save_to_bytes(document.save)


def build_xlsx(**sheets):
    """Return an Excel workbook. Each keyword is a sheet that maps cell references such as "A1" to values."""
    import openpyxl

    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, cells in sheets.items():
        sheet = workbook.create_sheet(name)
        for cell_reference, value in cells.items():
            sheet[cell_reference] = value
    return save_to_bytes(workbook.save)
