"""What the engine leaves to a dialect: the names of dtypes, the wording of errors, and float8's ops.

An error is one of Python's own, with `Facts` attached. Its advice is a template, which a dialect fills in.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from .formats import DType, Format


class Facts(NamedTuple):
    """What the engine knows of an error, beside its message."""

    advice: str = ""  # the end of the message, as a template over `Dialect.phrases`
    worded: str = ""  # the same, as it stands in the message now
    cause: str = ""  # "axis" or "not float", for which dialects raise different classes
    op: str = ""


class Dialect(NamedTuple):
    """One framework's way to speak of the engine. Each class of tensors has one."""

    dtype: type[DType]
    phrases: Mapping[str, str]  # for to_tensor, autocast, no_grad, convert, to_float and require_grad
    error_class: Callable[[Exception, Facts], type[Exception]] = lambda error, facts: type(error)
    float8_ops: Collection[str] = ()  # the names of those that it has kernels for, beside `FLOAT8_OPS`
    clamped: Collection[Format] = ()  # its casts to these give the largest number in place of inf

    def reword(self, error: Exception) -> Exception:
        """The error as this dialect would raise it."""
        facts = facts_of(error)
        worded = facts.advice.format_map(self.phrases)
        reworded = self.error_class(error, facts)(str(error).removesuffix(facts.worded) + worded)
        return with_facts(reworded, facts._replace(worded=worded))


FLOAT8_OPS = (
    "cast", "assign", "memcpy", "contiguous", "shape", "size", "view_dtype", "fp8_fp8_half_gemm_fused",
    "reshape", "flatten_contiguous_range", "squeeze2", "unsqueeze2", "transpose2", "diagonal", "expand_v2",
    "slice", "slice_grad", "set_value", "index_select", "tile",
    "concat", "stack", "split", "split_with_num", "unbind",
)  # fmt: skip

DIALECTS: list[Dialect] = []  # the first words an error until another takes it over


def facts_of(error: Exception) -> Facts:
    return vars(error).get("_facts", Facts())


def with_facts(error: Exception, facts: Facts) -> Exception:
    vars(error)["_facts"] = facts
    return error


def engine_error(kind: type[Exception], problem: str, advice: str = "", cause: str = "") -> Exception:
    """An error whose message is `problem`, then `advice` in a dialect's phrases."""
    return DIALECTS[0].reword(with_facts(kind(problem), Facts(advice, cause=cause)))
