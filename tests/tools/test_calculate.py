"""Tests for the calculate tool and its expression evaluator."""

from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.common.errors import WorkbenchError
from workbench.tools.calculator import evaluate_expression


async def test_calculate_requires_no_approval_and_reports_rounding(harness, call_tool):
    result = await call_tool("calculate", expression="0.1 + 0.2")
    assert (result.text, result.summary) == ("0.3", "= 0.3")
    assert (await call_tool("calculate", expression="2/3")).text == "0.6666666666666666666666666667 (rounded)"
    assert not harness.questions


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("500 × (1 − 0.2) ÷ 4", "100"),
        ("2^3^2 + -2^2", "508"),
        ("2 ** 200", str(2**200)),
        ("0.12345678901234567890123 * 10", "1.2345678901234567890123"),
        ("-7 // 2 + -7 % 2", "-3"),
        ("ROUND(2.675, 2)", "2.68"),
        ("round(1250, -2)", "1300"),
        ("1 / 3 * 3", "1"),
        ("sqrt(2) ^ 2", "2"),
        ("floor(1 / 3 * 3) + floor(1000 ^ (1 / 3))", "11"),
        ("ceil(degrees(asin(0.5)))", "30"),
        ("round(1 / 3 * 1.5 * 0.1, 1)", "0.1"),
        ("2 // (2 / 3)", "3"),
        ("1 % (1 / 3)", "0"),
        ("sqrt(2) ^ 2 - 2", "0"),
        ("-pi + acos(-1)", "0"),
        ("sin(0) + (10 ^ 20 + 1) % 10", "1"),
        ("sum(100,200,300)", "600"),
        ("floor(log(8, 2)) + ceil(log(1000, 10))", "6"),
        ("sum([1, 2, 3]) + mean(1, 2) + max(1, 5) - min([4])", "8.5"),
        ("sin(pi) + cos(pi / 2)", "0"),
        ("sin(radians(30)) + tan(pi / 4)", "1.5"),
        ("degrees(atan(1))", "45"),
        ("factorial(20)", "2432902008176640000"),
        ("1e-40 * 1_000", "1e-37"),
        ("-0.0", "0"),
    ],
)
def test_evaluate_expression_computes_operators_and_functions(expression, expected):
    assert evaluate_expression(expression)[0] == expected


@pytest.mark.parametrize(
    ("expression", "error_pattern"),
    [
        ("1 / 0", "divides by zero"),
        ("5 % 0", "divides by zero"),
        ("tan(pi / 2)", "divides by zero"),
        ("sqrt(-1)", "no real value"),
        ("ln(0)", "no real value"),
        ("3 ^ 220 % 1000000", "exceeds the available precision"),
        ("9 ** 9 ** 9", "too large"),
        ("factorial(10 ** 9)", "at most"),
        ("500 * 20% - 3", "0.2 for 20%"),
        ("max(1,000, 5)", "thousands"),
        ("sum(1,200, 3,400)", "thousands"),
        ("1,500 * 2", "thousands"),
        ("$500", "not an arithmetic expression"),
        ("round()", "number of arguments"),
        ("-" * 9000 + "1", "deeply nested"),
        ("1" * 10_001, "10,000 characters"),
        ("__import__('os')", "not arithmetic"),
        ("(1).real", "not arithmetic"),
        ("'a' * 3", "not arithmetic"),
    ],
    ids=lambda value: value[:20],
)
def test_evaluate_expression_raises_error_with_cause_for_invalid_input(expression, error_pattern):
    with pytest.raises(WorkbenchError, match=error_pattern):
        evaluate_expression(expression)


decimals = st.decimals(-(10**9), 10**9, places=4)


@given(decimals, decimals, decimals)
def test_sums_and_products_are_exact(a, b, c):
    result, is_exact = evaluate_expression(f"({a}) * ({b}) - ({c})")
    assert is_exact
    assert Fraction(result) == Fraction(a) * Fraction(b) - Fraction(c)


nonzero_integers = st.integers(-999, 999).filter(bool)


@given(nonzero_integers, nonzero_integers, nonzero_integers)
def test_intermediate_fraction_preserves_integer_result(a, b, c):
    for expression in ("floor({0} / {1} * {1})", "ceil({0} / {1} * {1})", "{0} * {2} / {1} // ({2} / {1})"):
        assert evaluate_expression(expression.format(a, b, c))[0] == str(a)


EXPRESSION_TOKENS = (
    "0 1 9e999 .5 pi + - * / // % ^ ( ) ) [ ] , é \0 exp( log( sin( asin( round( mean( factorial("
)


@given(st.lists(st.sampled_from(EXPRESSION_TOKENS.split()), max_size=9))
def test_arbitrary_input_returns_number_or_raises_workbench_error(tokens):
    with suppress(WorkbenchError):
        assert Fraction(evaluate_expression("".join(tokens))[0].partition("e")[0]) is not None
