"""Every job of the breadth benchmark. A new reader, verb, sink or mode gets a line here."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import accumulate

import pyarrow as pa
from pyarrow import orc

from benchmarks.breadth.inputs import WIDTHS
from benchmarks.breadth.job import PARQUET, TO_PARQUET, Job, Part

LEVEL = 1.25
"""Level with the faster of DuckDB and Polars."""


def _csv(file: str) -> Part:
    polars = f"scan_csv({file}, try_parse_dates=True)"
    return Part(f"read_csv({file})", file, f"FROM read_csv({file})", polars)


def _table(url: str) -> Part:
    return Part(f"read_sql({url}, $table)", f"{url} --table $table")


def _connectorx(url: str) -> dict[str, str]:
    return {
        "connectorx": "import connectorx, os, pyarrow.parquet as pq; "
        f"rows = connectorx.read_sql({url}, 'SELECT * FROM ' + $table, return_type='arrow', "
        "partition_on='id', partition_num=len(os.sched_getaffinity(0))); "
        "pq.write_table(rows, $out)"
    }


def _spark(call: str, *, avro: bool = False) -> dict[str, str]:
    jars = ".config('spark.driver.extraClassPath', $spark_avro)" if avro else ""
    return {
        "spark": "import os; os.environ.update(SPARK_LOCAL_IP='127.0.0.1', TZ='UTC'); "
        "from pyspark.sql import SparkSession; "
        "spark = SparkSession.builder.master(f'local[{len(os.sched_getaffinity(0))}]')"
        ".config('spark.driver.memory', '4g').config('spark.ui.enabled', 'false')"
        f".config('spark.hadoop.fs.defaultFS', 'file:///'){jars}.getOrCreate(); "
        f"spark.{call}; spark.stop()"
    }


def _avro_by_polars(path: str) -> pa.Table:
    import polars as pl

    return pl.read_avro(path).to_arrow()


def _sheet_by_calamine(path: str) -> pa.Table:
    """Read each cell as text, since a column may hold both numbers and text."""
    from python_calamine import CalamineWorkbook

    def text(cell: object) -> str | None:
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) or None

    with open(path, "rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    columns = zip(*rows, strict=True)
    return pa.table({name: pa.array(map(text, cells), pa.string()) for name, *cells in columns})


def _fixed_width() -> Job:
    """DuckDB and Polars have no such reader, so they cut lines and are told the types."""
    starts = dict(zip(WIDTHS, accumulate(WIDTHS.values(), initial=0), strict=False))
    types = {"id": "BIGINT", "customer": "BIGINT", "amount": "DOUBLE", "placed": "TIMESTAMP"}
    fields = ", ".join(
        f"trim(substr(line, {starts[name] + 1}, {width}))::{types.get(name, 'TEXT')} AS {name}"
        for name, width in WIDTHS.items()
    )
    slices = ", ".join(
        f"{name}=pl.col('line').str.slice({starts[name]}, {width}).str.strip_chars()"
        for name, width in WIDTHS.items()
    )
    reader = Part(
        f"read_fixed_width($fixed, {WIDTHS})",
        "$fixed --widths " + ",".join(f"{name}={width}" for name, width in WIDTHS.items()),
        f"SELECT {fields} {_LINES.replace('$txt', '$fixed')}",
        f"scan_lines($fixed).select({slices}).cast(dict(id=int, customer=int, amount=float))"
        ".with_columns(pl.col('placed').str.to_datetime('%Y-%m-%d %H:%M:%S%.f'))",
        f"SELECT {', '.join(WIDTHS)} FROM $parquet",
    )
    return Job("read fixed width", reader)


_SHEET_SHARE = 0.05
"""So much of the largest input fits in a sheet."""


def _from_sqlite(path: str) -> pa.Table:
    with closing(sqlite3.connect(path)) as database:
        rows = database.execute("SELECT * FROM t")
        names = [each[0] for each in rows.description]
        return pa.table(list(map(pa.array, zip(*rows, strict=True))), names)


_POSTGRES_PEERS = _connectorx("$postgres") | {
    "duckdb-postgres": "COPY (FROM postgres_scan($postgres, 'public', $table)) "
    "TO $out (FORMAT parquet)"
}
_PYICEBERG = "import pyarrow.parquet as pq; from pyiceberg.catalog.sql import SqlCatalog; "
_LINES = "FROM read_csv($txt, columns = {line: 'TEXT'}, sep = '', quote = '', auto_detect = false)"
_TEXT = Part("read_text($txt)", "$txt", _LINES, "scan_lines($txt)", _LINES)
_JSON = Part("read_jsonl($jsonl)", "$jsonl", "FROM read_json($jsonl)", "scan_ndjson($jsonl)")

READERS = [
    Job("read csv", _csv("$csv"), target=LEVEL),
    Job("read gzip", _csv("$csv_gz"), target=LEVEL),
    Job("read zstd", _csv("$csv_zst"), target=LEVEL),
    Job(
        "read bzip2",
        Part("read_csv($csv_bz2)", "$csv_bz2"),
        share=0.1,
        whole={
            "pyarrow": "import pyarrow.csv, pyarrow.parquet; "
            "nulls = pyarrow.csv.ConvertOptions(strings_can_be_null=True); "
            "pyarrow.parquet.write_table(pyarrow.csv.read_csv($csv_bz2, None, None, nulls), $out)"
        },
    ),
    Job("read jsonl", _JSON, target=LEVEL),
    Job("read text", _TEXT, target=LEVEL),
    Job("read parquet", target=LEVEL),
    Job(
        "read orc",
        Part("read_orc($orc)", "$orc"),
        target=0.5,
        against="spark",
        whole=_spark("read.orc($orc).write.parquet($out)")
        | {
            "pyarrow": "import pyarrow.dataset as ds; "
            "ds.write_dataset(ds.dataset($orc, format='orc'), $out, format='parquet', "
            "file_options=ds.ParquetFileFormat().make_write_options(compression='snappy'))"
        },
    ),
    Job(
        "read avro",
        Part("read_avro($avro)", "$avro", polars="read_avro($avro).lazy()"),
        target=0.5,
        against="spark",
        whole=_spark("read.format('avro').load($avro).write.parquet($out)", avro=True)
        | {"duckdb-avro": "COPY (FROM read_avro($avro)) TO $out (FORMAT parquet)"},
    ),
    Job(
        "read sequencefile",
        Part("read_sequencefile($seq)", "$seq", truth=f"SELECT line AS value {_LINES}"),
    ),
    Job(
        "read snappy",
        Part("read_text($txt_snappy)", "$txt_snappy", truth=_LINES),
        share=0.25,
        whole=_spark("read.text($txt_snappy).toDF('line').write.parquet($out)"),
    ),
    Job(
        "read json",
        Part("read_json($json)", "$json", "FROM read_json($json)", "read_json($json).lazy()"),
        share=0.25,
    ),
    _fixed_width(),
    Job(
        "read excel",
        Part("read_excel($xlsx)", "$xlsx", polars="read_excel($xlsx).lazy()"),
        share=_SHEET_SHARE,
    ),
    Job(
        "read zip",
        Part("read_csv($zip)", "$zip"),
        share=0.25,
        whole={
            "polars": "import polars as pl, zipfile; "
            "rows = zipfile.ZipFile($zip).read('rows.csv'); "
            "pl.read_csv(rows, try_parse_dates=True).write_parquet($out, compression='snappy')"
        },
    ),
    Job(
        "read iceberg",
        Part("read_iceberg('bench.rows', catalog=$iceberg)"),
        target=1,
        whole={
            "pyiceberg": f"{_PYICEBERG}table = SqlCatalog('default', uri=$iceberg)"
            ".load_table('bench.rows'); rows = table.scan().to_arrow_batch_reader()\n"
            "with pq.ParquetWriter($out, rows.schema) as out: list(map(out.write, rows))"
        },
    ),
    Job("read hive", Part("read_hive($hive, metastore=$metastore)")),
    Job("read postgres", _table("$postgres"), share=0.5, whole=_POSTGRES_PEERS, target=1),
    Job(
        "read jdbc",
        Part("read_sql($jdbc, $table, jars=$jar)", "$jdbc --table $table --jars $jar"),
        share=0.1,
        whole=_POSTGRES_PEERS,
    ),
    Job("read mariadb", _table("$mariadb"), share=0.5, whole=_connectorx("$mariadb"), target=0.9),
    Job("read mysql", _table("$mysql"), share=0.5, whole=_connectorx("$mysql"), target=0.9),
    Job("read sqlite", _table("$sqlite"), share=0.1, whole=_connectorx("$sqlite")),
]


def _verb(name: str, etl: str, sql: str, polars: str | None, **options) -> Job:
    return Job(name, verb=Part(etl, None, sql, polars), **options)


def _grouped(name: str, key: str) -> Job:
    return _verb(
        name,
        f".groupby('{key}').agg(total=('amount', 'sum'), n=('id', 'size'), last=('placed', 'max'))",
        f"SELECT {key}, sum(amount) AS total, count(*) AS n, max(placed) AS last "
        "FROM rows GROUP BY ALL",
        f".group_by('{key}')"
        ".agg(total=pl.col('amount').sum(), n=pl.len(), last=pl.col('placed').max())",
        target=LEVEL,
    )


def _joined(name: str, other: str, key: str) -> Job:
    return _verb(
        name,
        f".join(etl.read_parquet({other}), '{key}')",
        f"FROM rows JOIN {other} USING ({key})",
        f".join(pl.scan_parquet({other}), '{key}')",
        target=LEVEL,
    )


def _sorted(name: str, key: str) -> Job:
    call = f".sort('{key}')"
    return _verb(name, call, f"FROM rows ORDER BY {key}", call, order=key, target=LEVEL)


_RECENT = "placed >= TIMESTAMP '2021-01-01' AND amount > 1"
_WORDS = (
    "FROM (SELECT unnest(string_split(replace(line, '\t', ' '), ' ')) AS word FROM rows) "
    "WHERE word != ''"
)
_BY_CUSTOMER = "OVER (PARTITION BY customer ORDER BY"

VERBS = [
    _verb(
        "filter",
        f".filter({_RECENT!r})",
        f"FROM rows WHERE {_RECENT}",
        ".filter(pl.col('placed') >= pl.datetime(2021, 1, 1), pl.col('amount') > 1)",
    ),
    Job(
        "select",
        replace(PARQUET, cli="$parquet --columns id,amount"),
        Part(
            ".select('id', 'amount')", "", "SELECT id, amount FROM rows", ".select('id', 'amount')"
        ),
    ),
    _verb(
        "with_columns",
        ".with_columns(day='placed::date', twice='amount * 2', loud='upper(token)')",
        "SELECT *, placed::date AS day, amount * 2 AS twice, upper(token) AS loud FROM rows",
        ".with_columns(day=pl.col('placed').dt.date(), twice=pl.col('amount') * 2, "
        "loud=pl.col('token').str.to_uppercase())",
    ),
    _verb(
        "cast, rename, drop",
        ".cast({'id': 'string'}).rename({'code': 'kind'}).drop('token')",
        "SELECT * EXCLUDE token REPLACE (id::TEXT AS id) RENAME (code AS kind) FROM rows",
        ".cast({'id': pl.String}).rename({'code': 'kind'}).drop('token')",
    ),
    _verb(
        "map_batches",
        ".map_batches(lambda rows: rows.drop_columns('token'))",
        "SELECT * EXCLUDE token FROM rows",
        ".drop('token')",
    ),
    _verb(
        "map_pandas",
        ".map_pandas(lambda rows: rows.assign(next=rows.id + 1))",
        "SELECT *, id + 1 AS next FROM rows",
        ".with_columns(next=pl.col('id') + 1)",
    ),
    _verb(
        "flat_map",
        ".select('id').flat_map(lambda row: [row, row])",
        "SELECT unnest([id, id]) AS id FROM rows",
        ".select(pl.concat_list('id', 'id')).explode('id')",
        share=0.1,
    ),
    _verb("limit", ".limit(1000)", "FROM rows LIMIT 1000", ".head(1000)"),
    Job(
        "concat",
        replace(PARQUET, etl="concat([etl.read_parquet($parquet)] * 2)"),
        Part(
            "", None, "FROM rows UNION ALL FROM rows", ".pipe(lambda rows: pl.concat([rows] * 2))"
        ),
    ),
    _grouped("groupby, few keys", "code"),
    _grouped("groupby, many integers", "customer"),
    _grouped("groupby, many texts", "token"),
    _verb(
        "nunique",
        ".groupby('code').agg(n=('customer', 'nunique'))",
        "SELECT code, count(DISTINCT customer) AS n FROM rows GROUP BY ALL",
        ".group_by('code').agg(n=pl.col('customer').n_unique())",
        target=LEVEL,
    ),
    _joined("join, small side", "$customers_parquet", "customer"),
    _joined("join, large sides", "$payments_parquet", "id"),
    _sorted("sort by time", "placed"),
    _sorted("sort by text", "token"),
    _verb(
        "distinct",
        ".select('code', 'customer').distinct()",
        "SELECT DISTINCT code, customer FROM rows",
        ".select('code', 'customer').unique()",
    ),
    _verb(
        "top",
        ".groupby('customer').top(2, by='id')",
        f"FROM rows QUALIFY row_number() {_BY_CUSTOMER} id DESC) <= 2",
        ".filter(pl.col('id').rank('ordinal', descending=True).over('customer') <= 2)",
    ),
    _verb(
        "window",
        ".groupby('customer').window(order_by='id', earlier='lag(amount)')",
        f"SELECT *, lag(amount) {_BY_CUSTOMER} id) AS earlier FROM rows",
        ".with_columns(earlier=pl.col('amount').shift().over('customer', order_by='id'))",
    ),
    _verb(
        "map_groups",
        ".groupby('code').map_groups(lambda rows: rows[-1:])",
        "FROM rows QUALIFY id = max(id) OVER (PARTITION BY code)",
        ".filter(pl.col('id') == pl.col('id').max().over('code'))",
    ),
    Job(
        "split_words",
        _TEXT,
        Part(
            ".split_words('line')",
            None,
            _WORDS,
            ".select(word=pl.col('line').str.replace_all('\\t', ' ', literal=True).str.split(' '))"
            ".explode('word').filter(pl.col('word') != '')",
        ),
        share=0.25,
    ),
    Job(
        "wordcount",
        Part("wordcount($txt)", None, _LINES, truth=_LINES),
        Part("", None, f"SELECT word, count(*) AS count FROM ({_WORDS}) GROUP BY ALL"),
    ),
    _verb(
        "check",
        ".check(not_null='code', unique='id', holds='amount >= 0')",
        "FROM rows WHERE (SELECT count(DISTINCT id) = count(code) AND min(amount) >= 0 FROM rows)",
        None,
    ),
]

_AS_TEXT = "FROM read_csv($files, all_varchar = true, hive_partitioning = false"
_TABBED = "HEADER false, DELIMITER '\t', QUOTE '', NULLSTR '\\N'"
_TO_CSV = Part(
    ".write_csv($out)",
    "--to csv",
    "COPY ({query}) TO $out (FORMAT csv)",
    ".sink_csv($out)",
    f"{_AS_TEXT}, header = true, sep = ',', quote = '\"', escape = '\"')",
)
_PARTITIONED = Part(
    ".write_parquet($out, partition_by='code')",
    "--partition-by code",
    "COPY ({query}) TO $out (FORMAT parquet, PARTITION_BY code)",
    ".sink_parquet(pl.PartitionBy($out, key='code', include_key=False), compression='snappy')",
    TO_PARQUET.truth,
)


def _written(arguments: str, flags: str | None, start: Part = TO_PARQUET) -> Part:
    """The same writer with further options, beside the peers' plain write."""
    flags = None if flags is None else f"{start.cli} {flags}"
    return replace(start, etl=f"{start.etl.removesuffix(')')}, {arguments})", cli=flags)


def _counted(etl: str, sql: str | None, polars: str) -> Part:
    """For a job that writes nothing, the number of rows that it got is the output."""
    keep = "; print(result, file=open($out, 'w'))"
    return Part(etl + keep, None, sql, polars + keep, "FROM read_csv($files, names = ['n'])")


_COUNT = Part("", "", "SELECT count(*) AS n FROM rows", "")

WRITERS = [
    Job("write csv", writer=_TO_CSV, target=LEVEL),
    Job(
        "write gzip",
        writer=Part(
            ".write_csv($out, compression='gzip')",
            "--to csv --compression gzip",
            "COPY ({query}) TO $out (FORMAT csv, COMPRESSION gzip)",
            ".sink_csv($out, compression='gzip', check_extension=False)",
            _TO_CSV.truth.removesuffix(")") + ", compression = 'gzip')",
        ),
        share=0.25,
    ),
    Job(
        "write orc",
        writer=Part(".write_orc($out)", "--to orc", truth=TO_PARQUET.truth, decode=orc.read_table),
        whole={
            "pyarrow": "import pyarrow.orc, pyarrow.parquet as pq; "
            "pyarrow.orc.write_table(pq.read_table($parquet), $out, compression='snappy')"
        },
    ),
    Job(
        "write avro",
        writer=Part(
            ".write_avro($out)",
            "--to avro",
            polars=".collect().write_avro($out, compression='snappy', name='Row')",
            truth=TO_PARQUET.truth,
            decode=_avro_by_polars,
        ),
    ),
    Job(
        "write excel",
        writer=Part(
            ".write_excel($out)",
            "--to excel --single-file",
            polars=".collect().write_excel(open($out, 'wb', buffering=0))",
            truth=TO_PARQUET.truth,
            decode=_sheet_by_calamine,
        ),
        share=_SHEET_SHARE,
    ),
    Job(
        "write text",
        writer=Part(
            ".write_text($out)",
            "--to text",
            f"COPY ({{query}}) TO $out (FORMAT csv, {_TABBED})",
            ".sink_csv($out, include_header=False, separator='\\t', null_value='\\\\N', "
            "quote_style='never')",
            f"{_AS_TEXT}, header = false, sep = '\t', quote = '', nullstr = '\\N', names = $names)",
        ),
        target=LEVEL,
    ),
    Job(
        "write jsonl",
        writer=Part(
            ".write_jsonl($out)",
            "--to jsonl",
            "COPY ({query}) TO $out (FORMAT json)",
            ".sink_ndjson($out)",
            "FROM read_ndjson($files, columns = $types)",
        ),
        target=LEVEL,
    ),
    Job("partition_by", writer=_PARTITIONED, target=LEVEL),
    Job("single_file", writer=_written("single_file=True", "--single-file")),
    Job("write to HDFS", writer=replace(TO_PARQUET, etl=".write_parquet($hdfs_out)", cli=None)),
    Job(
        "write iceberg",
        writer=Part(
            ".write_iceberg('bench.rows', warehouse=$out)",
            truth=TO_PARQUET.truth,
            files="*.parquet",
        ),
        whole={
            "pyiceberg": f"{_PYICEBERG}import os; os.mkdir($out); rows = pq.read_table($parquet); "
            "catalog = SqlCatalog('default', uri='sqlite:///' + $out + '/catalog.db', "
            "warehouse='file://' + $out); catalog.create_namespace('bench'); "
            "catalog.create_table('bench.rows', rows.schema).append(rows)"
        },
    ),
    Job(
        "write hive",
        writer=Part(  # Each output needs a table of its own.
            ".write_hive('bench.out_%x' % abs(hash($out)), metastore=$metastore, location=$out)",
            truth=TO_PARQUET.truth,
            files="*.parquet",
        ),
    ),
    Job(
        "write sqlite",
        writer=Part(
            ".write_sql('sqlite:///' + $out, 't')", truth=TO_PARQUET.truth, decode=_from_sqlite
        ),
        share=0.1,
        whole={
            "duckdb-sqlite": "ATTACH $out AS s (TYPE sqlite); CREATE TABLE s.t AS FROM $parquet"
        },
    ),
    Job(
        "count",
        verb=_COUNT,
        writer=_counted(
            ".count()",
            "COPY ({query}) TO $out (HEADER false)",
            ".select(pl.len()).collect().item()",
        ),
    ),
    Job(
        "to_arrow", verb=_COUNT, writer=_counted(".to_arrow().num_rows", None, ".collect().height")
    ),
    Job(
        "to_pandas",
        verb=_COUNT,
        writer=_counted(
            ".to_pandas().shape[0]",
            None,
            ".collect().to_pandas(use_pyarrow_extension_array=True).shape[0]",
        ),
    ),
]

_CHANGES = Part(
    "read_parquet($changes_parquet)",
    "$changes_parquet",
    "FROM $changes_parquet",
    "scan_parquet($changes_parquet)",
)
_IMPORTED = "etl.read_parquet($parquet).write_parquet($out)"
_MERGED = (
    "FROM $parquet AS old ANTI JOIN $changes_parquet USING (id) UNION ALL FROM $changes_parquet"
)

MODES = [
    Job("overwrite", writer=_written("mode='overwrite'", "--overwrite"), before=_IMPORTED),
    Job(
        "append",
        writer=_written("mode='append'", "--mode append"),
        before="etl.read_parquet($parquet).limit(0).write_parquet($out)",
    ),
    Job(
        "overwrite_partitions",
        writer=_written("mode='overwrite_partitions'", "--mode overwrite_partitions", _PARTITIONED),
        before="etl.read_parquet($changes_parquet).write_parquet($out, partition_by='code')",
    ),
    Job(
        "merge",
        _CHANGES,
        Part(
            "",
            "",
            _MERGED,
            ".pipe(lambda new: "
            "pl.concat([pl.scan_parquet($parquet).join(new, 'id', 'anti'), new]))",
        ),
        _written("mode='merge', key='id'", "--mode merge --key id"),
        before=_IMPORTED,
    ),
    Job(
        "compact",
        before="etl.read_parquet($parquet).write_parquet($out, parts=50)",
        whole={"etl": "import etl; etl.compact($out)", "cli": "compact $out"},
    ),
    Job("resume", writer=_written("resume=True", "--resume")),
    Job(
        "incremental files",
        replace(
            PARQUET, etl="read_parquet($parquet, incremental=True)", cli="$parquet --incremental"
        ),
        writer=_written("mode='append'", "--mode append"),
    ),
    Job(
        "incremental table",
        Part(
            "read_sql($postgres, $table, incremental='id')",
            "$postgres --table $table --incremental --check-column id",
        ),
        writer=_written("mode='append'", "--mode append"),
        share=0.5,
        whole=_POSTGRES_PEERS,
    ),
    Job(
        "mirror",
        Part(
            "read_sql($postgres, $table, incremental=True)",
            "$postgres --table $table --incremental",
        ),
        writer=_written(
            "mode='merge', key='id', deletes='remove'", "--mode merge --key id --deletes remove"
        ),
        share=0.5,
        whole=_POSTGRES_PEERS,
    ),
]

JOBS = {job.name: job for job in (*READERS, *VERBS, *WRITERS, *MODES)}
