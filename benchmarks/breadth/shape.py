"""A table whose columns, cardinalities, lengths and NULLs are drawn from a seed."""

import random
from dataclasses import dataclass

_PHRASES = ["plain", 'said "no", then left', "订单已发货", "größer als gedacht", "gift wrap", "a,b"]


@dataclass(frozen=True)
class Shape:
    """Each column's SQL type, and how DuckDB computes it from a row's number `n` and `$rows`.

    Jobs rely on these columns: `id` is unique, `code` has few values, `token` is text with many,
    `customer` refers to another table, and `amount` and `placed` are a decimal and a timestamp.
    """

    types: dict[str, str]
    formulas: dict[str, str]

    def query(self, rows: int) -> str:
        values = (f"({self.formulas[name]})::{kind} AS {name}" for name, kind in self.types.items())
        return f"SELECT {', '.join(values)} FROM range($rows) AS t(n)".replace("$rows", str(rows))


def draw(seed: int) -> Shape:
    choices = random.Random(seed)

    def below(limit: object) -> str:
        return f"(hash(hash(n), {choices.getrandbits(31)}) % ({limit}))::BIGINT"

    def hexadecimal(limit: object) -> str:
        return f"'t' || left(md5({below(limit)}::VARCHAR), {choices.randint(12, 32)})"

    def sentence() -> str:
        phrases = choices.sample(_PHRASES, choices.randint(2, 6))
        words = (f"{phrases}[1 + {below(len(phrases))}]" for _ in range(choices.randint(1, 4)))
        return f"concat_ws(' ', {', '.join(words)}, {below(10 ** choices.randint(1, 5))})"

    def timestamp() -> str:
        step = choices.choice([1, 1000, 10**6])
        return f"TIMESTAMP '2019-01-01' + to_microseconds({below(10**14 // step)} * {step})"

    kinds = {
        "INTEGER": lambda: f"{below(10 ** choices.randint(1, 9))} - 5",
        "BIGINT": lambda: below(10 ** choices.randint(10, 18)),
        "FLOAT8": lambda: f"{below(10**9)} / {choices.choice([100.0, 1000003.0])}",
        "DECIMAL(14, 2)": lambda: f"{below(10 ** choices.randint(3, 11))} * 0.01",
        "DATE": lambda: f"DATE '2015-01-01' + {below(4000)}::INTEGER",
        "TIMESTAMP": timestamp,
        "BOOLEAN": lambda: f"{below(3)} = 0",
        "TEXT": sentence,
    }
    columns = {
        "id": ("BIGINT", f"n * {choices.choice([1, 1, 7])} + {choices.choice([1, 10**10])}"),
        "code": ("TEXT", f"'C' || {below(choices.randint(5, 200))}"),
        "token": ("TEXT", hexadecimal(f"1 + $rows // {choices.choice([1, 2, 4])}")),
        "customer": ("BIGINT", f"{below('1 + $rows // 16')} * {choices.choice([1, 1009])}"),
        "amount": ("DECIMAL(14, 2)", kinds["DECIMAL(14, 2)"]()),
        "placed": ("TIMESTAMP", timestamp()),
    }
    for number, kind in enumerate(choices.choices([*kinds, "TEXT"], k=choices.randint(2, 14))):
        nulls = choices.choice([0, 0, 5, 50])
        columns[f"c{number}"] = kind, f"CASE WHEN {below(100)} >= {nulls} THEN {kinds[kind]()} END"
    types, formulas = zip(*columns.values(), strict=True)
    return Shape(dict(zip(columns, types, strict=True)), dict(zip(columns, formulas, strict=True)))
