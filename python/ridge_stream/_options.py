"""The library takes options as the command's flags, and names them so. This translates both ways."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np


class Option(NamedTuple):
    """How a keyword is written as a flag."""

    flag: str
    # A "switch" is given for True, and a "negated" one for False. A "list" repeats its flag.
    kind: Literal["value", "list", "switch", "negated"] = "value"
    # The words that are its value, and not the rest of the sentence, when they follow the flag in a message.
    words: tuple[str, ...] = ()


OPTIONS = {
    "alpha": Option("--lambda", words=("auto", "gcv", "cv", "loo", "evidence", "by-term", "forward", "holdout")),
    "alpha_grid": Option("--lambda-grid", "list"),
    "df": Option("--df"),
    "max_norm": Option("--max-norm"),
    "l1": Option("--l1", words=("cv",)),
    "penalty_factor": Option("--penalty-factor", "list"),
    "bounds": Option("--bounds", "list"),
    "fit_intercept": Option("--no-intercept", "negated"),
    "standardize": Option("--no-standardize", "negated"),
    "frequency_weights": Option("--frequency-weights", "switch"),
    "posterior": Option("--posterior", "switch"),
    "target": Option("--target", "list"),
    "by": Option("--by", "list"),
    "min_group_rows": Option("--min-group-rows"),
    "formula": Option("--formula", words=("auto",)),
    "like": Option("--like"),
    "features": Option("--features", "list"),
    "exclude": Option("--exclude", "list"),
    "weight": Option("--weight"),
    "categorical": Option("--categorical", "list"),
    "hash": Option("--hash", "list"),
    "max_levels": Option("--max-levels"),
    "missing": Option("--missing", words=("mean", "drop", "error")),
    "degree": Option("--degree"),
    "interactions": Option("--interactions", "switch"),
    "folds": Option("--folds"),
    "fold_column": Option("--fold-column"),
    "seed": Option("--seed"),
    "precise": Option("--precise", "switch"),
    "precision": Option("--precision", words=("single", "double")),
    "solver": Option("--solver", words=("auto", "closed-form", "dual", "gradient")),
    "tolerance": Option("--tolerance"),
    "max_passes": Option("--max-passes"),
    "temp_dir": Option("--temp-dir"),
    "time_column": Option("--time-column"),
    "time_zone": Option("--time-zone"),
    "since": Option("--since"),
    "until": Option("--until"),
    "half_life": Option("--half-life"),
    "backtest": Option("--backtest"),
    "rename": Option("--rename", "list"),
    "state": Option("--state"),
    "target_file": Option("--target-file"),
    "delimiter": Option("--delimiter", words=("tab",)),
    "decimal": Option("--decimal", words=("point", "comma")),
    "date_order": Option("--date-order", words=("day-first", "month-first")),
    "na_values": Option("--na-values", "list"),
    "instance_credentials": Option("--instance-credentials", "switch"),
    "threads": Option("--threads"),
    "memory": Option("--memory"),
    "encoding": Option("--encoding", words=("utf-8", "utf-16le", "utf-16be", "windows-1252")),
    # These are arguments of `fit` and `save`, which only messages name as flags.
    "X": Option("--input"),
    "path": Option("--output"),
}
_KEYWORDS = {option.flag: keyword for keyword, option in OPTIONS.items()}
# With no flag, the library would take an empty list for the default.
_NEVER_EMPTY = ("alpha_grid", "features", "target")
# The keywords whose value a message may give as a column's name.
_NAME_COLUMNS = ("target", "features", "exclude", "categorical", "weight", "fold_column", "time_column")


def flags(keywords: Mapping[str, Any]) -> list[str]:
    """The command's flags for these keywords."""
    return [flag for keyword, value in keywords.items() if value is not None for flag in _flags_of(keyword, value)]


def _flags_of(keyword: str, value: Any) -> list[str]:
    # The library refuses a keyword that is not in the table, such as one that a subclass added.
    option = OPTIONS.get(keyword) or Option("--" + keyword.replace("_", "-"))
    if option.kind == "negated":
        return [] if value else [option.flag]
    if isinstance(value, bool | np.bool_):
        return [option.flag] if value else []
    if isinstance(value, Mapping):
        return [f"{option.flag}={columns}={_own_value(own)}" for columns, own in value.items()]
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [f"{option.flag}={value}"]
    if option.kind != "list":
        raise ValueError(f"{keyword} takes one value, not a list")
    items = [f"{option.flag}={item}" for item in value]
    if not items and keyword in _NEVER_EMPTY:
        raise ValueError(f"{keyword} is empty; give it a value, or None")
    return items


def _own_value(value: Any) -> str:
    """What a mapping gives some columns. A pair is two bounds, of which None is an open one."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return str(value)
    return ":".join("" if bound is None else str(bound) for bound in value)


def _one_of(texts: Iterable[str]) -> str:
    return "(?:" + "|".join(map(re.escape, texts)) + ")"


_FLAG = _one_of(_KEYWORDS)
# A word ends at a space or at punctuation, but not at the dot or the slash of a file's name.
_WORD_END = r"(?![\w/=-]|\.\w)"
_NUMBER = r"-?\d+(?:\.\d+)?(?:e-?\d+)?"
# The argument parser quotes the flag whose value it refuses: invalid value 'x' for '--degree <D>'.
_PARSERS_FLAG = rf"(?<=for )'(?P<refused>{_FLAG})(?: <[^>]*>)?'"
# An apostrophe inside or after a word, as in "the file's", opens no quotation.
_QUOTATION = r"""(?<!\w)(?:'.*?'|".*?")(?!\w)"""
_PLAIN_FLAG = rf"(?<![^\s(])(?P<flag>{_FLAG}){_WORD_END}"


def respelled(message: str, file: str | None = None, column: str | None = None) -> str:
    """A message of the library, with each flag and its value written as a keyword argument.

    Quoted text is the user's own and stays as it is. So do the `file` and the `column` that the message is about.
    """
    own_column = [] if column is None else [re.escape(f"'{column}'")]
    pattern = re.compile("|".join([_PARSERS_FLAG, *own_column, _QUOTATION, _PLAIN_FLAG]), re.DOTALL)
    position = len(file) if file and message.startswith(file) else 0
    pieces = [message[:position]]
    while found := pattern.search(message, position):
        pieces.append(message[position : found.start()])
        position = found.end()
        if found["refused"]:
            pieces.append(_KEYWORDS[found["refused"]])
        elif found["flag"]:
            argument, length = _argument(_KEYWORDS[found["flag"]], message[position:], column)
            pieces.append(argument)
            position += length
        else:
            pieces.append(found[0])
    return "".join(pieces) + message[position:]


def _argument(keyword: str, rest: str, column: str | None) -> tuple[str, int]:
    """The keyword with the value that `rest` starts with, if any, and the length of that value in `rest`."""
    option = OPTIONS[keyword]
    if option.kind == "switch":
        return f"{keyword}=True", 0
    if option.kind == "negated":
        return f"{keyword}=False", 0
    if column is not None:
        name = re.escape(column)
        if keyword == "hash" and (found := re.match(rf" {name}=(\w+)", rest)):
            return f"hash={{{_literal(column)}: {found[1]}}}", found.end()
        # The name must end its clause, as a column may be called "or" or "to".
        if keyword in _NAME_COLUMNS and (found := re.match(rf" {name}(?=[,;.)]|$| or )", rest)):
            return f"{keyword}={_literal(column)}", found.end()
    word = _one_of(option.words) + _WORD_END
    if option.words and (found := re.match(rf" ({word}(?: or {word})*)", rest)):
        choices = " or ".join(_literal(choice) for choice in found[1].split(" or "))
        return f"{keyword}={choices}", found.end()
    if found := re.match(rf" ({_NUMBER}){_WORD_END}", rest):
        return f"{keyword}={found[1]}", found.end()
    return keyword, 0


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
