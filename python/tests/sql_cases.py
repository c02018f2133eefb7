"""Columns that a model is trained on, and the values of other types and spellings that its SQL is then given."""

import datetime
import decimal
import random
import unicodedata

import numpy as np
import pyarrow as pa


def single(values):
    return pa.array(values, pa.float32())


def days(*numbers):
    return pa.array([datetime.date(2024, 3, number) for number in numbers])


def instants(*texts, zone="UTC"):
    return pa.array(map(datetime.datetime.fromisoformat, texts), pa.timestamp("us", zone))


def decomposed(text):
    return unicodedata.normalize("NFD", text)


END_OF_TIME = ["--na-values", "9999-12-31"]
LAST_DAY = pa.array([datetime.date(9999, 12, 31), datetime.date(2024, 3, 2)])
CODES = ["--categorical", "g"]
LONG = 2**60
MISREAD = [61.386768, 1.749556]
# The training values, the options, columns whose values SQL must give, and those that it may refuse.
CASES = {
    "numbers": (
        [1.0, 2.0, 4.0],
        ["--na-values=-9999,-99.9,?"],
        [
            [0.1 + 0.2, None, np.nan, -9999],
            single([0.1, -99.9]),
            [True, False, None],
            [3, -9999],
            pa.array([decimal.Decimal("1.25")], pa.decimal128(5, 2)),
            ["", " 2.5 ", "TRUE", "false", "NA", "\\N", "?", "-9999.0", "1e-3", ".5"],
        ],
        [["abc"], ["1,5"], ["2 kg"], ["$4"], ["1-2"], ["1e"], ["1e999"], [np.inf], days(1)],
    ),
    "a pandas category": (
        pa.array([1.0, 2.0, 3.0]).dictionary_encode(),
        [],
        [[1.0, 3.0, 4.0, None, np.nan], [2, 9], ["1", "2.0", " 3", "x", "", "NA", "1-2"], single([2])],
        [days(1)],
    ),
    "fractions": ([0.1, 1 / 3, 1e-5], CODES, [[0.1, 1 / 3, 1e-5, 0.5], single([0.1, 1 / 3]), ["0.10", "1e-05"]], []),
    "booleans": ([True, False, None], CODES, [[True, False, None], ["TRUE", "False", "", "NA"], [1, 0]], [[2]]),
    "padding": (["a  ", "NA", None], [], [["a", "a  ", "\ta", "NA", "na", "A", "", " ", None]], [[1]]),
    "twins": (["7", "007", "a "], CODES, [["7", "007", "a", "8", "null"], [8]], [[7], ["7.0"], [" 7"]]),
    "padded twins": (["a", "a ", "true"], [], [["a", "a ", "TRUE"]], [[" a"], [True]]),
    "long ids": ([LONG + 1, LONG + 2, 5], CODES, [[LONG + 2, LONG + 3, 5]], [[float(LONG)], single([float(LONG)])]),
    "dates": (
        days(1, 2, 13),
        CODES,
        [days(2, 20), ["2024-03-13"], days(1).cast(pa.timestamp("us")), [20240302]],
        [["13/03/2024"], [5], instants("2024-03-01T00:00-07:00")],
    ),
    "a timestamp declared missing": (
        days(1, 2, 13).cast(pa.timestamp("us")),
        ["--features", "g", *END_OF_TIME],
        [LAST_DAY.cast(pa.timestamp("us")), ["9999-12-31", "9999-12-31T00:00:00", "2024-02-29 23:59:59.5", "NaT"]],
        [],
    ),
    "a date level declared missing": (
        pa.concat_arrays([days(1, 13), LAST_DAY]),
        [*CODES, *END_OF_TIME],
        [LAST_DAY.cast(pa.timestamp("us")), ["9999-12-31", "9999-12-31 00:00:00", "2024-03-20"]],
        [["31 Dec 9999"], ["9999-12-31T00:00:00"]],
    ),
    "a declared date among words": (["a", "b", None], END_OF_TIME, [["9999-12-31", "555-1234"]], [["31.12.9999"]]),
    "days that do not exist": (
        days(1, 2, 13),
        ["--features", "g"],
        [["2024-02-29", "2000-02-29T01:02", "2023-12-31 23:59:59"]],
        [["0000-00-00"], ["2024-02-30"], ["2024-31-01"], ["2100-02-29"], ["2024-03-01 25:00"], ["2024-1e-01"]],
    ),
    "yyyymmdd": ([20240301, 20240313, 20240314], CODES, [["2024-03-13", "20240320"], days(1, 20)], [["13/03/2024"]]),
    "months": (["2024-01", "2024-02", "2024-03"], CODES, [["2024-02", "2024-07"]], [["Feb 2024"]]),
    "a declared number": (["a", "b", None], ["--na-values=-1"], [["-1", "-1.0", "12-34", "E1"]], [["(1)"], ["1-"]]),
    "rare padding": (
        ["a", "b\u3000", "\u2009c", '"d"', " "],
        [],
        [["b\u3000", "b", "c", "\u2009c", "\xa0a\u202f", '"d"', '"a"', "", " ", "(missing)", " (missing)"]],
        [["a\u3000"], ["a\u2009"], ["\u2009a"], [' "a"']],
    ),
    "Unicode forms": (
        ["Málaga", "Huế", "서울", "น้ำ", None],
        ["--na-values", "néant"],
        [["Málaga", "Huế", "Cádiz", "부산", "ป้า", *map(decomposed, ["Málaga", " Huế", "서울", "néant"])]],
        [["Hu\xea\u0301"], [decomposed("서") + "울"], ["Ma\u0341laga"]],
    ),
    "decimals that SQLite reads one bit off": (
        [*MISREAD, 1.5],
        CODES,
        [MISREAD, list(map(str, MISREAD))],
        [],
    ),
    "large codes": ([20000001, 20000002, 5], CODES, [[20000002.0, 20000003.0]], [single([20000002.0])]),
}


def respellings(texts, count):
    """Other ways to write `texts`, and texts that are nearly them."""
    rng = random.Random(0)
    pieces = [*' \t\r\x0b\xa0\u2009\u2028\u3000"-+0.,%$T:9\u0301', ".0", "e0", " 00:00", ":00", "Z", "+00:00", " -0700"]
    changes = [str.upper, str.lower, decomposed, lambda text: f"({text.lstrip('-')})", lambda text: text[:-1]]
    changes += [lambda text: text + rng.choice(pieces), lambda text: rng.choice(pieces) + text] * 3
    changes += [lambda text: text.replace(rng.choice("-0123"), rng.choice("/.0139"), rng.choice([1, 9]))] * 2
    for _ in range(count):
        text = rng.choice(texts)
        for change in rng.choices(changes, k=rng.randint(1, 3)):
            text = change(text)
        yield text
