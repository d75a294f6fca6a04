"""What the engine leaves to a dialect: the names of dtypes, and the wording of errors.

An error is one of Python's own, with `Facts` attached. Its advice is a template, which a dialect fills in.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from .formats import DType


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

    def reword(self, error: Exception) -> Exception:
        """The error as this dialect would raise it."""
        facts = facts_of(error)
        worded = facts.advice.format_map(self.phrases)
        reworded = self.error_class(error, facts)(str(error).removesuffix(facts.worded) + worded)
        return with_facts(reworded, facts._replace(worded=worded))


DIALECTS: list[Dialect] = []  # the first words an error until another takes it over


def facts_of(error: Exception) -> Facts:
    return vars(error).get("_facts", Facts())


def with_facts(error: Exception, facts: Facts) -> Exception:
    vars(error)["_facts"] = facts
    return error


def engine_error(kind: type[Exception], problem: str, advice: str = "", cause: str = "") -> Exception:
    """An error whose message is `problem`, then `advice` in a dialect's phrases."""
    return DIALECTS[0].reword(with_facts(kind(problem), Facts(advice, cause=cause)))
