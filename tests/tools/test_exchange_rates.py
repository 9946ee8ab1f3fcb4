"""Tests for the get_exchange_rate tool."""

import datetime
import zipfile

import pytest

from tests.support.agent_harness import APPROVE, REJECT
from tests.support.documents import save_to_bytes
from tests.support.http_server import StaticHttpServer
from workbench.tools import exchange_rate

TOMORROW = datetime.date.today() + datetime.timedelta(days=1)


@pytest.fixture
def get_rate(call_tool):
    return lambda source, target, **arguments: call_tool(
        "get_exchange_rate", **{"from": source, "to": target}, **arguments
    )


@pytest.fixture
def ecb_server(monkeypatch):
    with StaticHttpServer() as http_server:
        monkeypatch.setattr(exchange_rate, "ECB_URL", http_server.add_page("/rates.zip"))
        yield http_server


def build_rates_archive(csv_text):
    def write_archive(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("eurofxref-hist.csv", csv_text)

    return save_to_bytes(write_archive)


async def test_rate_is_returned_offline_with_reference_date(harness, get_rate):
    result = await get_rate("eur", " usd", date="2014-03-28")
    assert result.text == "1 EUR = 1.3759 USD (European Central Bank reference rate of 2014-03-28)."
    assert (await get_rate("USD", "JPY", date="2014-03-28")).summary == "102.4057 JPY on 2014-03-28"
    assert "reference rate of 20" in (await get_rate("USD", "EUR")).text
    assert not harness.questions


async def test_date_without_rate_falls_back_to_previous_date(get_rate):
    result = await get_rate("EUR", "USD", date="2014-03-30")
    assert "of 2014-03-28). There is no rate for 2014-03-30" in result.text


@pytest.mark.parametrize(
    ("currency", "date", "expected_error"),
    [
        ("XXX", "2014-03-28", "no rate for XXX"),
        ("RUB", "2024-01-05", "no rate for RUB on 2024-01-05"),
        ("USD", "1990-01-01", "start on 1999-01-04"),
        ("USD", "2999-01-01", "future"),
        ("USD", "01/02/2024", "Invalid"),
    ],
)
async def test_unknown_currency_or_invalid_date_returns_error(get_rate, currency, date, expected_error):
    result = await get_rate("EUR", currency, date=date)
    assert result.outcome == "error"
    assert expected_error in result.text


async def test_refresh_requires_approval_and_caches_download(harness, get_rate, ecb_server):
    ecb_server.add_page("/rates.zip", build_rates_archive(f"Date,USD,\r\n{TOMORROW},2.5,\r\n"))
    harness.queue_answers(REJECT, APPROVE)
    assert (await get_rate("USD", "EUR", refresh=True)).outcome == "rejected"
    assert not ecb_server.requests
    assert (harness.questions[0].proposal.effect, harness.questions[0].proposal.domain) == (
        "network",
        ecb_server.host,
    )
    assert (await get_rate("USD", "EUR", refresh=True)).summary == f"0.4 EUR on {TOMORROW}"
    assert (await get_rate("USD", "EUR")).summary == f"0.4 EUR on {TOMORROW}"
    assert len(ecb_server.requests) == 1


async def test_invalid_download_or_corrupt_cache_falls_back_to_bundled_rates(
    harness, get_rate, ecb_server, home
):
    ecb_server.add_page("/rates.zip", "<p>Please sign in to the network</p>")
    harness.queue_answers(APPROVE)
    assert "not a European Central Bank rate archive" in (await get_rate("USD", "EUR", refresh=True)).text
    assert not (home / exchange_rate.CACHE_FILE_NAME).exists()
    (home / exchange_rate.CACHE_FILE_NAME).write_bytes(b"damaged")
    assert (await get_rate("USD", "EUR")).outcome == "ok"
