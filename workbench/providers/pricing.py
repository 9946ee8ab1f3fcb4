"""Response costs, calculated from the price data bundled with genai-prices."""

from functools import cache

import genai_prices
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, Provider

from workbench.runs.types import Usage


def calculate_usage_cost(model_id: str, usage: Usage) -> float | None:
    """Return the cost of `usage` in US dollars, or None if there is no price for `model_id`."""
    if (pricing := _find_model_pricing(model_id)) is None:
        return None
    provider, model = pricing
    token_counts = genai_prices.Usage(
        input_tokens=usage.prompt,  # unlike the API, genai-prices includes cached tokens here
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
        web_searches=usage.web_searches,
    )
    return float(model.calc_price(token_counts, provider).total_price)


@cache
def _find_model_pricing(model_id: str) -> tuple[Provider, ModelInfo] | None:
    try:
        return get_snapshot().find_provider_model(model_id, None, "anthropic", None)
    except LookupError:
        return None


# Load the price data at import time, so that it happens in the thread that imports this module.
get_snapshot()
