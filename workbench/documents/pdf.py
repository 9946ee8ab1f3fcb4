"""Text extraction and page rendering for PDF files."""

from contextlib import closing
from dataclasses import replace

import pypdfium2 as pdfium

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.documents.types import Document, EncodedImage, EncryptedDocumentError

MAX_PDF_PAGES = 5000
MAX_RENDERED_PAGES = 5  # per result, for a scanned PDF
RENDERED_PAGE_SIDE_PX = 1600
MIN_TEXT_PAGE_CHARS = 20  # a scanner may add a page number or a stamp as text
_SCANNED_PAGE_LABEL = ": an image, with little or no text to extract"


def read_pdf(data: bytes, requested_page_number: int) -> Document:
    """Extract the text of the PDF in `data`, or render the page at `requested_page_number` as an image.

    `requested_page_number` is 1-based, and 0 selects text extraction. In that case, if more than half of the
    pages are scans, the first MAX_RENDERED_PAGES of those are rendered too. Raises WorkbenchError if the PDF
    is encrypted, corrupt or exceeds MAX_PDF_PAGES, or if `requested_page_number` exceeds the page count.
    """
    pdf = _open_pdf(data)
    page_count = len(pdf)
    if requested_page_number > page_count:
        raise WorkbenchError(
            f"Page {requested_page_number:,} does not exist: "
            f"the PDF has only {format_count(page_count, 'page')}."
        )
    if requested_page_number:
        return Document(
            f"page {requested_page_number:,} of {page_count:,}",
            images=[_render_page(pdf, requested_page_number)],
        )
    page_texts = [_extract_page_text(pdf, page_number) for page_number in range(1, page_count + 1)]
    scanned_page_numbers = [
        page_number
        for page_number, text in enumerate(page_texts, 1)
        if _is_scanned_page(pdf, page_number, text)
    ]
    scanned_page_number_set = set(scanned_page_numbers)
    text = "\n\n".join(
        f"[Page {page_number}{_SCANNED_PAGE_LABEL if page_number in scanned_page_number_set else ''}]\n{text}"
        for page_number, text in enumerate(page_texts, 1)
    )
    if len(scanned_page_numbers) * 2 <= page_count:
        return Document(format_count(page_count, "page"), text)
    images = [_render_page(pdf, page_number) for page_number in scanned_page_numbers[:MAX_RENDERED_PAGES]]
    return Document(format_count(page_count, "scanned page"), text, images, page_count)


def _open_pdf(data: bytes) -> pdfium.PdfDocument:
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise EncryptedDocumentError from None
        raise WorkbenchError("The PDF is corrupt.") from None
    if len(pdf) > MAX_PDF_PAGES:
        raise WorkbenchError(f"The PDF has more than {MAX_PDF_PAGES:,} pages.")
    pdf.init_forms()
    return pdf


def _extract_page_text(pdf: pdfium.PdfDocument, page_number: int) -> str:
    if pdf.formenv:  # form field values become page text only after flattening
        with closing(pdf[page_number - 1]) as page:
            page.flatten()
    with closing(pdf[page_number - 1]) as page:
        text: str = page.get_textpage().get_text_bounded()
    # PDFium returns U+0002 for a hyphen at the end of a line.
    return text.replace("\r\n", "\n").replace("\x02", "-").strip()


def _is_scanned_page(pdf: pdfium.PdfDocument, page_number: int, text: str) -> bool:
    if len(text) >= MIN_TEXT_PAGE_CHARS:
        return False
    with closing(pdf[page_number - 1]) as page:
        graphic_types = [pdfium.raw.FPDF_PAGEOBJ_IMAGE] + [pdfium.raw.FPDF_PAGEOBJ_PATH] * (not text)
        return next(page.get_objects(graphic_types), None) is not None


def _render_page(pdf: pdfium.PdfDocument, page_number: int) -> EncodedImage:
    from workbench.documents.images import downscale_image

    with closing(pdf[page_number - 1]) as page:
        image = page.render(scale=RENDERED_PAGE_SIDE_PX / max(page.get_size())).to_pil()
        return replace(downscale_image(image, is_photo=True), page=page_number)
