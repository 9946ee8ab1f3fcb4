"""Tests for converting images, PDFs, Office documents and text files into model input."""

import base64
import datetime
import random
import sys
import zipfile
from io import BytesIO

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image

from tests.support.documents import (
    build_docx,
    build_image,
    build_pdf,
    build_scanned_pdf,
    build_xlsx,
    save_to_bytes,
)
from tests.support.server import emit_text
from workbench.common.errors import WorkbenchError
from workbench.tools.attachments import create_attachment
from workbench.workspace.paths import Workspace

ENCRYPTED_PDF_TRAILER = (
    f"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >>"
)
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"


@pytest.fixture
def attach_file(harness, workspace):
    def attach_file(name, data=None):
        if data is not None:
            (workspace / name).write_bytes(data)
        return create_attachment(workspace / name, name, Workspace(workspace), harness.run.blobs)

    return attach_file


def get_request_blocks(server, block_type):
    message_content = server.requests[-1].messages[-1]["content"]
    content_blocks = (
        message_content[0]["content"] if message_content[0]["type"] == "tool_result" else message_content
    )
    return [block for block in content_blocks if block["type"] == block_type]


def get_request_images(server):
    return [
        Image.open(BytesIO(base64.b64decode(block["source"]["data"])))
        for block in get_request_blocks(server, "image")
    ]


def build_zip_archive(name, declared_size_mb):
    def write_archive(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, b"<a/>")
            archive.getinfo(name).file_size = declared_size_mb * 10**6

    return save_to_bytes(write_archive)


async def test_oversized_and_misnamed_images_are_normalized(harness, server, attach_file):
    noise = Image.frombytes("RGB", (1500, 1400), random.Random(1).randbytes(1500 * 1400 * 3))
    large_png = save_to_bytes(lambda file: noise.save(file, "PNG", compress_level=0))
    assert len(large_png) > 6_000_000
    attachments = [
        attach_file("wide.png", build_image((9000, 100))),
        attach_file("heavy.png", large_png),
        attach_file("really a photo.png", build_image(format="JPEG")),
    ]
    server.queue_responses(emit_text("Seen."))
    assert (await harness.agent.send_message("Look", attachments)).ending == "done"
    assert get_request_images(server)[0].size == (2000, 22)
    assert [image.format for image in get_request_images(server)] == ["PNG", "JPEG", "JPEG"]
    assert len(server.requests[0].raw_body) < 1_500_000


async def test_photo_is_rotated_by_exif_orientation_and_stripped_of_metadata(call_tool, server, workspace):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Camera"
    (workspace / "photo.jpg").write_bytes(build_image((40, 30), "JPEG", exif=exif))
    await call_tool("read_file", path="photo.jpg")
    (image,) = get_request_images(server)
    assert image.size == (30, 40)
    assert not image.getexif()


@pytest.mark.parametrize(
    ("format", "mode", "color", "expected_rgb"),
    [
        ("GIF", "RGB", "red", (255, 0, 0)),
        ("BMP", "RGB", "red", (255, 0, 0)),
        ("WEBP", "RGB", "black", (0, 0, 0)),
        ("TIFF", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("PNG", "I;16", 257 * 100, (100, 100, 100)),
    ],
)
async def test_image_conversion_preserves_colors(
    call_tool, server, workspace, format, mode, color, expected_rgb
):
    (workspace / "picture").write_bytes(build_image(format=format, mode=mode, color=color))
    await call_tool("read_file", path="picture")
    assert get_request_images(server)[0].convert("RGB").getpixel((5, 5)) == expected_rgb


async def test_pdf_is_read_as_text_or_as_page_image(call_tool, server, workspace):
    (workspace / "report.pdf").write_bytes(build_pdf("Sales rose by 12 € a head.", "Costs fell."))
    result = await call_tool("read_file", path="report.pdf")
    assert "1\t[Page 1]\n2\tSales rose by 12 € a head." in result.text
    assert (result.summary, result.attachments) == ("2 pages", [])
    assert "Sales" not in (await call_tool("read_file", path="report.pdf", offset=4)).text
    assert (await call_tool("read_file", path="report.pdf", page=2)).summary == "page 2 of 2"
    assert max(get_request_images(server)[0].size) == 1600
    assert "only 2 pages" in (await call_tool("read_file", path="report.pdf", page=3)).text


async def test_pdf_form_field_values_are_extracted(call_tool, workspace):
    field = (
        "<< /Subtype /Widget /FT /Tx /T (name) /V (Ada Example) /F 4 /Rect [50 600 300 620] /DA (/F 12 Tf) >>"
    )
    form = "/AcroForm << /Fields [] /DR << /Font << /F 3 0 R >> >> >>"
    (workspace / "form.pdf").write_bytes(build_pdf("Name:", catalog=form, page_entries=f"/Annots [{field}]"))
    assert "Ada Example" in (await call_tool("read_file", path="form.pdf")).text


async def test_scanned_pdf_is_attached_within_page_limit_and_read_as_images(
    harness, call_tool, server, attach_file
):
    attachment = attach_file("scan.pdf", build_scanned_pdf(7))
    server.queue_responses(emit_text("Seen."))
    await harness.agent.send_message("Look", [attachment])
    assert len(get_request_blocks(server, "document")) == 1
    result = await call_tool("read_file", path="scan.pdf")
    assert "[Page 7: an image" in result.text
    assert len(get_request_images(server)) == 5
    with pytest.raises(WorkbenchError, match="is a scanned PDF"):
        attach_file("long.pdf", build_scanned_pdf(21))


async def test_docx_preserves_headings_lists_and_tables(harness, attach_file):
    attachment = attach_file(
        "plan.docx", build_docx("Plan", "Ship the_thing", [["Who", "When"], ["Zoë", "May"]])
    )
    text = harness.run.blobs.get_bytes(attachment.digest).decode()
    assert text == "# Plan\n\n- Ship the_thing\n\n| Who | When |\n| --- | --- |\n| Zoë | May |"


async def test_docx_preserves_superscripts_and_fields_and_reports_equations(harness, attach_file):
    document = docx.Document()
    paragraph = document.add_paragraph("Give 10")
    paragraph.add_run("3").font.superscript = True
    paragraph.add_run(" units to ")
    for xml in (
        '<w:fldSimple {} w:instr="IF a > b"><w:r><w:t>Zoë</w:t></w:r></w:fldSimple>',
        "<m:oMath {}><m:r><m:t>x</m:t></m:r></m:oMath>",
    ):
        paragraph._p.append(parse_xml(xml.format(nsdecls("w", "m"))))
    text = harness.run.blobs.get_bytes(attach_file("dose.docx", save_to_bytes(document.save)).digest).decode()
    assert text == "[The document's equations are left out here.]\n\nGive 10^3^ units to Zoë"


async def test_docx_comments_are_extracted(call_tool, workspace):
    (workspace / "plan.docx").write_bytes(build_docx("Plan", "Ship", [["May"]], comment="Too soon"))
    assert "Too soon" in (await call_tool("read_file", path="plan.docx")).text


async def test_xlsx_is_extracted_per_sheet(call_tool, workspace):
    sales_cells = {"B2": "a, b", "C2": 0.1 + 0.2, "B3": datetime.date(2024, 2, 1), "C3": 7, "D3": "#DIV/0!"}
    (workspace / "book.xlsx").write_bytes(build_xlsx(Sales=sales_cells, Blank={}, Sums={"A1": "=1+1"}))
    result = await call_tool("read_file", path="book.xlsx")
    assert '[Sheet Sales, from row 2, column 2]\n3\t"a, b",0.3,\n4\t2024-02-01,7,#DIV/0!' in result.text
    assert "[Sheet Blank, empty]" in result.text
    assert "no saved result" in result.text
    assert result.summary == "3 sheets"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_text_attachment_normalizes_encoding_and_newlines(harness, attach_file, encoding):
    attachment = attach_file("notes.txt", "Café\r\n%PDF-1.4\r\n".encode(encoding))
    assert harness.run.blobs.get_bytes(attachment.digest).decode() == "Café\n%PDF-1.4\n"


@pytest.mark.parametrize(
    ("name", "build_content", "error_pattern"),
    [
        ("cut.png", lambda: build_image((500, 500))[:200], "damaged"),
        ("fake.png", lambda: b"not a picture", "not a valid .png"),
        ("phone.heic", lambda: b"\0\0\0\x18ftypheic" + bytes(50), "HEIC"),
        ("cut.pdf", lambda: build_pdf("Text")[:60], "PDF is corrupt"),
        ("locked.pdf", lambda: build_pdf("Text", trailer=ENCRYPTED_PDF_TRAILER), "password"),
        ("locked.docx", lambda: OLE_SIGNATURE + "EncryptedPackage".encode("utf-16-le"), "password"),
        ("old.doc", lambda: OLE_SIGNATURE + "WordDocument".encode("utf-16-le"), "Save it as .docx"),
        ("cut.xlsx", lambda: build_xlsx(A={"A1": 1})[:900], "damaged"),
        ("bomb.docx", lambda: build_zip_archive("word/document.xml", 900), "uncompressed size exceeds"),
        ("other.zip", lambda: build_zip_archive("a.txt", 1), "neither a Word document nor a workbook"),
        ("program", lambda: b"\x7fELF\0\0", "binary"),
        ("long.txt", lambda: b"x" * 1_000_001, "over the limit"),
        ("missing.txt", lambda: None, "No such file"),
        (".", lambda: None, "folder"),
    ],
)
async def test_unreadable_attachment_is_rejected_and_not_stored(
    attach_file, home, name, build_content, error_pattern
):
    with pytest.raises(WorkbenchError, match=error_pattern):
        attach_file(name, build_content())
    assert not list(home.glob("blobs/*/*"))


@pytest.mark.skipif(sys.platform != "linux", reason="The worker memory limit applies only on Linux.")
async def test_parser_crash_fails_only_its_call(call_tool, workspace):
    (workspace / "sparse.xlsx").write_bytes(build_xlsx(A={"A1": 1, "XFD1048576": 2}))
    result = await call_tool("read_file", path="sparse.xlsx")
    assert result.outcome == "error"
    assert "sparse.xlsx cannot be read" in result.text


async def test_worker_does_not_import_from_current_directory(attach_file, workspace, monkeypatch):
    (workspace / "PIL.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(workspace)
    assert attach_file("a.png", build_image()).media_type == "image/png"
    assert not (workspace / "ran").exists()


async def test_attachment_of_secret_file_or_its_link_is_marked_secret(harness, attach_file, workspace):
    assert attach_file(".env", b"TOKEN=1").secret
    (workspace / "link.txt").symlink_to(".env")
    (workspace / "twin.txt").hardlink_to(workspace / ".env")
    assert attach_file("link.txt").secret
    assert attach_file("twin.txt").secret
    assert create_attachment(workspace / "link.txt", "link.txt", None, harness.run.blobs).secret
    assert not attach_file("notes.txt", b"Hello").secret
