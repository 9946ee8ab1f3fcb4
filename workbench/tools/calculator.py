"""The `calculate` tool: decimal arithmetic on a parsed expression.

The expression is never executed as Python code, and the fixed precision bounds the size of every number.
"""

import ast
import asyncio
import decimal
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal

from workbench.common.errors import WorkbenchError
from workbench.runs.types import Proposal
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult

MAX_EXPRESSION_CHARS = 10_000
PRECISION_DIGITS = 100  # significant digits of intermediate results
RELIABLE_DIGITS = 90  # leading digits that accumulated rounding errors do not affect
DECIMAL_DISPLAY_DIGITS = 28  # digits displayed for an inexact result
FLOAT_PRECISION_DIGITS = 14  # digits displayed, and reliable, if a float was involved
MAX_FACTORIAL_ARGUMENT = 1000

_PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459")
_SYMBOL_TRANSLATION_TABLE = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**", "π": "pi"})
_PERCENTAGE_PATTERN = re.compile(r"[\d.]%\s*([-+*/),]|of\b|$)")
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r"\d,\d{3}(?!\d)")
_ROUNDING_SIGNALS = (decimal.Inexact, decimal.FloatOperation)


def evaluate_expression(expression: str) -> tuple[str, bool]:
    """Return the formatted value of `expression` and whether it is exact.

    Raises WorkbenchError if the expression is invalid or has no representable value.
    """
    if len(expression) > MAX_EXPRESSION_CHARS:
        raise WorkbenchError(f"The expression exceeds the limit of {MAX_EXPRESSION_CHARS:,} characters.")
    source = " ".join(expression.translate(_SYMBOL_TRANSLATION_TABLE).lower().split()).removesuffix("=")
    if _PERCENTAGE_PATTERN.search(source):
        raise WorkbenchError("% is the remainder. Write a percentage as a fraction, such as 0.2 for 20%.")
    if _has_thousands_separators(source):
        raise WorkbenchError("Write numbers without thousands separators, and a space between arguments.")
    with decimal.localcontext(decimal.Context(PRECISION_DIGITS)) as context:
        context.traps[decimal.Underflow] = True
        number = _evaluate_source(source)
        if not (is_exact := _is_result_exact()):
            context.prec = (
                FLOAT_PRECISION_DIGITS if context.flags[decimal.FloatOperation] else DECIMAL_DISPLAY_DIGITS
            )
        number = (number + 0).normalize()
        notation = "f" if -DECIMAL_DISPLAY_DIGITS < number.adjusted() < context.prec else "e"
        return format(number, notation), is_exact


def _has_thousands_separators(source: str) -> bool:
    """Return whether `source` appears to use commas as thousands separators.

    This heuristic matches sum(1,200, 50) and max(1,000), but not sum(100,200).
    """
    matches = _THOUSANDS_SEPARATOR_PATTERN.findall(source)
    return bool(matches) and (", " in source or "(" not in source or any(",0" in match for match in matches))


def _evaluate_source(source: str) -> Decimal:
    try:
        return _evaluate_node(ast.parse(source, mode="eval").body, source.encode())
    except SyntaxError as error:
        raise WorkbenchError(f"The input is not an arithmetic expression: {error.msg}.") from error
    except (RecursionError, MemoryError) as error:
        raise WorkbenchError("The expression is too deeply nested. For many terms, use sum().") from error
    except ZeroDivisionError as error:
        raise WorkbenchError("The expression divides by zero.") from error
    except (decimal.Overflow, decimal.Underflow, OverflowError) as error:
        raise WorkbenchError("A number in the expression is too large or too small.") from error
    except (decimal.InvalidOperation, ValueError) as error:
        raise WorkbenchError(
            "The expression has no real value, or exceeds the available precision."
        ) from error


def _evaluate_node(node: ast.expr, source: bytes) -> Decimal:
    flags = decimal.getcontext().flags
    previous_flags = [flag for flag in _ROUNDING_SIGNALS if flags[flag]]
    # Clear the flags temporarily, so that they describe only this subexpression.
    flags.update(dict.fromkeys(previous_flags, False))
    match node:
        case ast.Constant(int() | float() as literal) if not isinstance(literal, bool):
            # Use the source text, because the parser has rounded a fractional literal to a binary float.
            literal_text = source[node.col_offset : node.end_col_offset].decode()
            number = +Decimal(literal if isinstance(literal, int) else literal_text)
        case ast.Name("pi"):
            number = _get_pi()
        case ast.Name("e"):
            number = Decimal(1).exp()
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            number = _evaluate_node(operand, source) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, operation, right) if type(operation) in _OPERATORS:
            number = _OPERATORS[type(operation)](_evaluate_node(left, source), _evaluate_node(right, source))
        case ast.Call(ast.Name(name), [ast.List(terms)] | terms, []) if name in _FUNCTIONS:
            number = _call_function(name, [_evaluate_node(term, source) for term in terms])
        case _:
            raise WorkbenchError(
                f"{ast.unparse(node)[:80]} is not arithmetic. The functions are: {', '.join(_FUNCTIONS)}."
            )
    if not number.is_finite():
        raise decimal.InvalidOperation
    flags.update(dict.fromkeys(previous_flags, True))
    return number


def _is_result_exact() -> bool:
    return not any(decimal.getcontext().flags[flag] for flag in _ROUNDING_SIGNALS)


def _round_to_reliable_digits(number: Decimal) -> Decimal:
    """Round off the digits of `number` that may be rounding error, so that floor(1 / 3 * 3) is 1, not 0."""
    return number if _is_result_exact() else decimal.Context(_get_reliable_digit_count()).plus(number)


def _get_reliable_digit_count() -> int:
    return FLOAT_PRECISION_DIGITS if decimal.getcontext().flags[decimal.FloatOperation] else RELIABLE_DIGITS


def _subtract_decimals(minuend: Decimal, subtrahend: Decimal) -> Decimal:
    """Return `minuend` minus `subtrahend`, or zero if they differ only by rounding error."""
    return (
        Decimal(0)
        if _round_to_reliable_digits(minuend) == _round_to_reliable_digits(subtrahend)
        else minuend - subtrahend
    )


def _call_function(function_name: str, arguments: list[Decimal]) -> Decimal:
    try:
        return +Decimal(_FUNCTIONS[function_name](*arguments))
    except TypeError as error:
        raise WorkbenchError(f"Wrong number of arguments for {function_name}(): {len(arguments)}.") from error


def _get_pi() -> Decimal:
    decimal.getcontext().flags[decimal.Inexact] = True
    return _PI


def _require_integer(number: Decimal, max_magnitude: int) -> int:
    number = _round_to_reliable_digits(number)
    if number != number.to_integral_value() or abs(number) > max_magnitude:
        raise WorkbenchError(f"{number} must be an integer of magnitude at most {max_magnitude:,}.")
    return int(number)


def _compute_remainder(dividend: Decimal, divisor: Decimal) -> Decimal:
    """Return `dividend` modulo `divisor` with the sign of `divisor`, like `int` and unlike `Decimal`."""
    if not divisor:
        raise ZeroDivisionError
    if not _is_result_exact():
        quotient = _round_to_reliable_digits(dividend / divisor)
        # With a larger quotient, the remainder would consist mostly of rounding error.
        if quotient.adjusted() > _get_reliable_digit_count() // 2:
            raise decimal.InvalidOperation
        if not quotient % 1:
            return Decimal(0)
    remainder = dividend % divisor
    return remainder + divisor if remainder and (remainder < 0) != (divisor < 0) else remainder


def _round_half_up(number: Decimal, fraction_digits: Decimal = Decimal(0)) -> Decimal:
    """Round `number` to `fraction_digits`, with ties away from zero as is usual for money."""
    quantum = Decimal(1).scaleb(-_require_integer(fraction_digits, PRECISION_DIGITS))
    # Use a separate context, so that the requested rounding does not flag the result as inexact.
    return _round_to_reliable_digits(number).quantize(
        quantum, decimal.ROUND_HALF_UP, decimal.Context(PRECISION_DIGITS)
    )


def _compute_logarithm(number: Decimal, base: Decimal) -> Decimal:
    if not base:
        raise decimal.InvalidOperation
    return number.ln() / base.ln()


def _evaluate_trig_function(function: Callable[[float], float], angle: Decimal) -> Decimal:
    """Apply `function` to `angle` after reducing it modulo 2π in decimal arithmetic.

    A result within float rounding error of zero is returned as zero.
    """
    if abs(angle) > 10**40:
        raise OverflowError
    reduced_angle = float(angle.remainder_near(2 * _PI))
    result = function(reduced_angle)
    is_rounding_error = abs(result) < 1e-15 * min(abs(float(angle)), 1)
    return Decimal(0.0 if is_rounding_error else result)


_OPERATORS: dict[type[ast.operator], Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: lambda a, b: _subtract_decimals(a, -b),
    ast.Sub: _subtract_decimals,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda a, b: ((a - _compute_remainder(a, b)) / b).to_integral_value(),
    ast.Mod: _compute_remainder,
    ast.Pow: operator.pow,
}
_FUNCTIONS: dict[str, Callable[..., Decimal | float]] = {
    "abs": abs,
    "round": _round_half_up,
    "floor": lambda x: _round_to_reliable_digits(x).to_integral_value(decimal.ROUND_FLOOR),
    "ceil": lambda x: _round_to_reliable_digits(x).to_integral_value(decimal.ROUND_CEILING),
    "min": lambda *terms: min(terms),
    "max": lambda *terms: max(terms),
    "sum": lambda *terms: sum(terms),
    "mean": lambda *terms: sum(terms) / Decimal(len(terms)),
    "pow": operator.pow,
    "sqrt": lambda x: x.sqrt(),
    "exp": lambda x: x.exp(),
    "ln": lambda x: x.ln(),
    "log": lambda x, base=None: x.ln() if base is None else _compute_logarithm(x, base),
    "log2": lambda x: _compute_logarithm(x, Decimal(2)),
    "log10": lambda x: x.log10(),
    "factorial": lambda n: math.factorial(_require_integer(n, MAX_FACTORIAL_ARGUMENT)),
    "sin": lambda x: _evaluate_trig_function(math.sin, x),
    "cos": lambda x: _evaluate_trig_function(math.cos, x),
    "tan": lambda x: _evaluate_trig_function(math.sin, x) / _evaluate_trig_function(math.cos, x),
    "asin": math.asin,
    "acos": math.acos,
    "atan": math.atan,
    "atan2": math.atan2,
    "radians": lambda x: x * _get_pi() / 180,
    "degrees": lambda x: x * 180 / _get_pi(),
}


class CalculateArguments(ToolArguments, frozen=True):
    expression: str


class CalculateTool(Tool[CalculateArguments]):
    """Evaluates an arithmetic expression and reports whether the result is rounded."""

    name = "calculate"
    description = (
        "Evaluate arithmetic in decimals: + - * / // % (remainder) ^, pi, e, and abs, round(x, places), "
        "floor, ceil, min, max, sum, mean, sqrt, exp, ln, log(x, base), log10, factorial, sin, cos, tan "
        "(radians) and the like. No units or thousands separators."
    )
    arguments = CalculateArguments
    read_only = True

    async def prepare(self, arguments: CalculateArguments, context: ToolContext) -> Proposal:
        return Proposal("none", "Evaluate this expression?", fields={"Expression": arguments.expression})

    async def apply(
        self, arguments: CalculateArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult:
        value_text, is_exact = await asyncio.to_thread(evaluate_expression, arguments.expression)
        if is_exact:
            return ToolResult(value_text, f"= {value_text}")
        return ToolResult(f"{value_text} (rounded)", f"≈ {value_text}")
