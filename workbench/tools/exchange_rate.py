"""The `get_exchange_rate` tool, based on the European Central Bank's (ECB) reference rates.

The rates come from the archive bundled with `currency_converter` or from a cached download, whichever is
newer.
"""

import asyncio
import datetime
from contextlib import suppress
from dataclasses import dataclass
from decimal import Context, Decimal
from io import BytesIO
from pathlib import Path

from msgspec import field

from workbench.common.directories import ensure_data_directory, get_data_directory
from workbench.common.errors import WorkbenchError
from workbench.common.files import write_file_atomically
from workbench.runs.types import Proposal
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult
from workbench.tools.web.request_proposal import execute_request, propose_request

ECB_URL = "https://www.ecb.europa.eu/stats/eurofxref/eurofxref-hist.zip"
CACHE_FILE_NAME = "exchange-rates.zip"
MAX_UNCOMPRESSED_BYTES = 50_000_000
MAX_PUBLICATION_GAP = datetime.timedelta(days=4)  # the ECB's maximum interval, at Easter
_RATE_DECIMAL_CONTEXT = Context(prec=8)


class ExchangeRateArguments(ToolArguments, frozen=True):
    source: str = field(name="from")
    target: str = field(name="to")
    date: datetime.date | None = None
    refresh: bool = False


@dataclass(frozen=True)
class RateHistory:
    """The ECB's CSV file, with one column per currency and one row per day, newest first."""

    header: str
    daily_rows: list[str]

    @classmethod
    def from_zip(cls, data: bytes) -> "RateHistory":
        """Parse the ECB's ZIP archive, raising WorkbenchError if `data` is malformed."""
        from zipfile import ZipFile

        try:
            with ZipFile(BytesIO(data)) as archive, archive.open("eurofxref-hist.csv") as file:
                header, *daily_rows = file.read(MAX_UNCOMPRESSED_BYTES).decode().strip().splitlines()
            history = cls(header, sorted(daily_rows, reverse=True))
            history.get_rate("EUR", "USD", datetime.date.max)
        except Exception as error:  # a malformed download can raise many exception types
            raise WorkbenchError("The file is not a European Central Bank rate archive.") from error
        return history

    @property
    def latest_date(self) -> datetime.date:
        return _parse_row_date(self.daily_rows[0])

    def get_rate(
        self, source_currency: str, target_currency: str, requested_date: datetime.date
    ) -> tuple[Decimal, datetime.date]:
        """Return the last rate published on or before `requested_date`, and its date.

        The rate is in units of `target_currency` per unit of `source_currency`. Raises WorkbenchError if
        `requested_date` precedes the first row, or if the selected row has no rate for either currency.
        """
        from currency_converter import CurrencyConverter

        rate_row = next((row for row in self.daily_rows if _parse_row_date(row) <= requested_date), None)
        if rate_row is None:
            raise WorkbenchError(f"The rates start on {_parse_row_date(self.daily_rows[-1])}.")
        rate_date = _parse_row_date(rate_row)
        converter = CurrencyConverter(None, decimal=True)
        converter.load_lines([self.header, rate_row])  # loading every row would take about a second
        if missing_currencies := {source_currency, target_currency} - converter.currencies:
            raise WorkbenchError(
                f"There is no rate for {' or '.join(sorted(missing_currencies))} on {rate_date}. "
                f"Currencies available on that date: {', '.join(sorted(converter.currencies))}."
            )
        return _RATE_DECIMAL_CONTEXT.normalize(
            converter.convert(1, source_currency, target_currency)
        ), rate_date


class GetExchangeRateTool(Tool[ExchangeRateArguments]):
    """Looks up a reference rate. Only a call with `refresh` uses the network."""

    name = "get_exchange_rate"
    description = (
        "The European Central Bank's reference rate between two ISO currency codes, on `date` or the latest "
        "stored. Works offline; `refresh` downloads newer rates first. Tell the user the rate's date."
    )
    arguments = ExchangeRateArguments
    read_only = True

    async def prepare(self, arguments: ExchangeRateArguments, context: ToolContext) -> Proposal:
        if arguments.refresh:
            return await propose_request(ECB_URL, "Download the latest exchange rates?")
        fields = {"From": arguments.source, "To": arguments.target, "Date": str(arguments.date or "latest")}
        return Proposal("none", "Look up this exchange rate?", fields=fields)

    async def apply(
        self, arguments: ExchangeRateArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult | Proposal:
        if arguments.refresh:
            if isinstance(response := await execute_request(proposal), Proposal):
                return response
            if response.failed:
                raise WorkbenchError(f"The download failed: {response.status}. The stored rates still work.")
            await asyncio.to_thread(_save_rate_archive, response.content)
        return await asyncio.to_thread(_look_up_rate, arguments)


def _save_rate_archive(data: bytes) -> None:
    RateHistory.from_zip(data)  # validates the download before it replaces the cache
    write_file_atomically(ensure_data_directory() / CACHE_FILE_NAME, data)


def _look_up_rate(arguments: ExchangeRateArguments) -> ToolResult:
    source_currency, target_currency = arguments.source.strip().upper(), arguments.target.strip().upper()
    history, today = _load_latest_history(), datetime.date.today()
    requested_date = arguments.date or max(today, history.latest_date)
    # Allow one extra day for time zones that are ahead of the local one.
    if requested_date > max(today, history.latest_date) + datetime.timedelta(days=1):
        raise WorkbenchError(f"{requested_date} is in the future.")
    rate, rate_date = history.get_rate(source_currency, target_currency, requested_date)
    text = (
        f"1 {source_currency} = {rate:f} {target_currency} "
        f"(European Central Bank reference rate of {rate_date})."
    )
    rate_age = requested_date - rate_date
    if rate_age > MAX_PUBLICATION_GAP and rate_date == history.latest_date and not arguments.refresh:
        text += f" The newest stored rate is {rate_age.days} days earlier. `refresh` downloads newer rates."
    elif arguments.date and rate_date != requested_date:
        text += f" There is no rate for {requested_date}, so this is the last one before it."
    return ToolResult(text, f"{rate:f} {target_currency} on {rate_date}")


def _load_latest_history() -> RateHistory:
    from currency_converter import CURRENCY_FILE

    histories = [RateHistory.from_zip(Path(CURRENCY_FILE).read_bytes())]
    with suppress(OSError, WorkbenchError):
        histories.append(RateHistory.from_zip((get_data_directory() / CACHE_FILE_NAME).read_bytes()))
    return max(histories, key=lambda history: history.latest_date)


def _parse_row_date(row: str) -> datetime.date:
    return datetime.date.fromisoformat(row.partition(",")[0])
