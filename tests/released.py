"""What tools/record_release.py recorded, and whether today's code still keeps to it."""

import inspect
from inspect import Parameter

import record_release

RELEASES = sorted(folder for folder in record_release.SAMPLES.iterdir() if folder.name[0].isdigit())
POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
BY_KEYWORD = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
VARIADIC = {Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD}


def read_names(file):
    """The entries under each namespace or class."""
    _, *sections = (each.splitlines() for each in file.read_text("utf-8").split("\n\n"))
    return {title.strip("[]"): entries for title, *entries in sections}


def broken_promises(owner, entries):
    """A message for each entry whose name is gone, or that would refuse or misread a call that it took."""
    for entry in entries:
        name, bracket, rest = entry.partition("(")
        if not hasattr(owner, name):
            yield f"{name} is gone"
        elif bracket:
            old = inspect.signature(eval(f"lambda {rest[:-1]}: None")).parameters.values()
            new = record_release.parameters(owner, name)
            problems = ["has no signature"] if new is None else _differences(list(old), new)
            yield from (f"{entry} {problem}" for problem in problems)


def _differences(old, new):
    old_variadic, new_variadic = ({each.kind for each in side} & VARIADIC for side in (old, new))
    positional, unmatched = (
        [each for each in new if each.kind in POSITIONAL],
        {each.name: each for each in new},
    )
    for position, was in enumerate(old):
        if was.kind in VARIADIC:
            continue
        if was.kind in POSITIONAL:
            now = positional[position] if position < len(positional) else None
        else:
            now = unmatched.get(was.name)
        if now is None:
            needed = {Parameter.VAR_POSITIONAL} if was.kind in POSITIONAL else set()
            needed |= {Parameter.VAR_KEYWORD} if was.kind in BY_KEYWORD else set()
            if not needed <= new_variadic:
                yield f"no longer takes {was.name} that way"
            continue
        unmatched.pop(now.name)
        if was.kind in BY_KEYWORD and (now.name != was.name or now.kind not in BY_KEYWORD):
            yield f"has {now.kind.description} {now.name} in place of {was.name}"
        elif was.default is not was.empty and now.default is now.empty:
            yield f"now needs {was.name}"
        elif was.default not in (was.empty, ...) and repr(now.default) != repr(was.default):
            yield f"now has {now.name}={now.default!r}"
    if old_variadic != VARIADIC:  # `*args, **kwargs` only hands arguments on, and may come to name them
        yield from (f"no longer takes {kind.description} arguments" for kind in old_variadic - new_variadic)
        for now in unmatched.values():
            if now.default is now.empty and now.kind not in VARIADIC:
                yield f"now needs {now.name}"
