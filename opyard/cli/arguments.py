"""From the words of a command to an op's tensors and attributes."""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..registry.core.errors import nearest
from ..registry.op.schema import OpSchema
from .text import some_of

# From a word to a tensor, or to a mapping of several by name.
TensorReader = Callable[[str], Any]

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def read_call(
    schema: OpSchema,
    words: Sequence[str],
    read_tensor: TensorReader,
    is_file: Callable[[str], bool] = lambda _: False,
) -> dict[str, Any]:
    """The op's keyword arguments.

    Tensors without a name fill the parameters that are left, and the last of them join a list.
    """
    keywords: dict[str, Any] = {}
    unnamed = []

    def give(name: str, value: Any) -> None:
        known = [*schema.tensors, *schema.attrs]
        if name not in known:
            raise ValueError(
                f"{schema.name} has no argument {name!r}; it takes {', '.join(known)}."
                f"{nearest(name, known)}"
            )
        if name == schema.tensor_list:
            keywords.setdefault(name, []).append(value)
        elif name in keywords:
            raise ValueError(f"{schema.name}: {name} is given twice")
        else:
            keywords[name] = value

    for word in words:
        name, equals, text = word.partition("=")
        name = name.replace("-", "_")
        if name in schema.tensors and is_file(word) and is_file(text):
            raise ValueError(f"{word} could mean two files; write ./{word} or {name}=./{text}")
        if equals and name.isidentifier() and not is_file(word):
            is_tensor = name in schema.tensors
            give(name, _one_tensor(text, read_tensor) if is_tensor else read_value(text))
        elif isinstance(tensor := _tensor(word, read_tensor), Mapping):
            if not tensor.keys() <= set(schema.tensors):
                raise _ambiguous(word, tensor)
            for name in tensor:
                give(name, tensor[name])
        else:
            unnamed.append(tensor)

    free = [name for name in schema.tensors if name not in keywords]
    return {**keywords, **_bind_unnamed(schema, free, unnamed)}


def _bind_unnamed(schema: OpSchema, free: list[str], tensors: list[Any]) -> dict[str, Any]:
    if (listed := schema.tensor_list) in free:
        start = len(free) - 1
        return {**dict(zip(free[:start], tensors, strict=False)), free[-1]: tensors[start:]}
    if len(tensors) <= len(free):
        return dict(zip(free, tensors, strict=False))
    if listed is not None:
        raise ValueError(f"{schema.name}: give a list's tensors all with {listed}= or all without")
    raise ValueError(
        f"too many tensors: {schema.name} takes {', '.join(schema.tensors) or 'no tensor'}, "
        "and an attribute is written NAME=VALUE"
    )


def read_value(text: str) -> Any:
    """A Python literal, or else the text itself."""
    if text.strip().lower() in _WORDS:
        return _WORDS[text.strip().lower()]
    for read in (int, float, _literal):
        try:
            return read(text)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
    return text


def _literal(text: str) -> Any:
    ast.parse(f"({text})")  # This fails if a # makes the end of the text a comment.
    return ast.literal_eval(text)


def _tensor(text: str, read_tensor: TensorReader) -> Any:
    value = read_value(text)
    return read_tensor(text) if isinstance(value, str | dict) else value


def _one_tensor(text: str, read_tensor: TensorReader) -> Any:
    if isinstance(tensor := _tensor(text, read_tensor), Mapping):
        raise _ambiguous(text, tensor)
    return tensor


def _ambiguous(path: str, tensors: Mapping[str, Any]) -> ValueError:
    return ValueError(f"{path} holds {some_of(list(tensors))}; name one, as in {path}:KEY")
