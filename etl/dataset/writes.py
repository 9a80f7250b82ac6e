"""The ways to write a dataset as files."""

import os
from abc import ABC, abstractmethod
from dataclasses import asdict, replace
from typing import Any, Unpack, cast

from etl.engine.run.tracebacks import with_users_frames
from etl.errors import UsageError, require_known
from etl.formats.avro.writer import Avro
from etl.formats.csv.writer import Csv
from etl.formats.excel.writer import Excel, workbook_options
from etl.formats.jsonl.writer import Jsonl
from etl.formats.lines import ENDINGS
from etl.formats.orc.writer import Orc
from etl.formats.parquet.writer import Parquet
from etl.formats.text.sqoop import Sqoop, SqoopText
from etl.formats.text.writer import Text
from etl.result import Result
from etl.sink import Sink
from etl.sinks.folder.target import PathTarget, WriteArguments
from etl.sinks.paths import sink_for, target_for

Path = str | os.PathLike[str]
FileFormat = Text | Sqoop | Csv | Jsonl | Parquet | Orc | Avro

_CODEC_ALIASES = {"gz": "gzip", "bzip2": "bz2", "zst": "zstd", "none": None, "uncompressed": None}


class Writes(ABC):
    """The `write_*` methods of a dataset."""

    @abstractmethod
    def write(self, sink: Sink[Any]) -> Result:
        """Run the job and publish its output."""

    @with_users_frames
    def write_text(
        self,
        path: Path,
        *,
        compression: str | None = None,
        delimiter: str = "\t",
        null: str = "\\N",
        escape: str | None = None,
        style: SqoopText | None = None,
        **options: Unpack[WriteArguments],
    ) -> Result:
        r"""Write values as they are, between tabs, as Hadoop does.

        A value that would break its record, or read back as NULL, fails the job.

        Parameters
        ----------
        path : str or path
            The folder to make, on local disk or as an hdfs:// or s3:// URL.
        mode : {"error", "overwrite", "append", "merge", "overwrite_partitions"}
            What to do if the output exists. The last replaces the partitions that get rows.
        single_file : bool
            Write exactly the file that `path` names, in source order.
        parts : int, optional
            Concatenate, in source order, into this many files.
        partition_by : str or list of str, optional
            Columns that become Hive folders, such as region=north.
        compression : {"gzip", "bz2", "zstd", "xz", "snappy", "lz4"}, optional
            The last two are in Hadoop's framing. A single file takes its codec from a name that
            ends in .gz, .bz2, .zst, .xz, .snappy or .lz4.
        key : str or list of str, optional
            With mode="merge", the columns that identify a row.
        deletes : {"keep", "remove", "flag"}
            What a merge does with a row whose key the dataset no longer has.
        max_deletes : float
            The share of the output's rows that may be deleted in one run. By default, 0.5.
        schema_change : {"error", "evolve"}
            Whether the output takes on added columns and wider types, and keeps dropped columns.
        resume : bool
            Keep the finished tasks of an earlier run that was cut off.
        storage_options : dict, optional
            Settings for the filesystem.
        delimiter : str
            The character between values.
        null : str
            What stands for NULL.
        escape : str, optional
            A character to put before itself, the delimiter and line breaks.
        style : SqoopText, optional
            Write as Sqoop does, in place of `delimiter`, `null` and `escape`.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv").select("region", "qty")
        >>> sales.write_text("sales.txt", single_file=True).rows
        3
        >>> open("sales.txt").readline()
        'north\t2\n'
        """
        text = Text(delimiter, null, escape)
        if style is not None and (not isinstance(style, SqoopText) or text != Text()):
            raise UsageError("style= takes an etl.SqoopText, without delimiter, null or escape.")
        format = Sqoop(**asdict(style)) if style else text
        return self._write_folder(path, format, compression, options)

    @with_users_frames
    def write_csv(
        self,
        path: Path,
        *,
        compression: str | None = None,
        delimiter: str = ",",
        header: bool = True,
        null: str = "",
        **options: Unpack[WriteArguments],
    ) -> Result:
        r"""Write CSV in which NULL is an empty field and the empty string is "".

        Parameters
        ----------
        path, compression, **options
            As for `write_text`.
        delimiter : str
            The character between values.
        header : bool
            Start each file with the column names.
        null : str
            What stands for NULL. A value with the same text is quoted.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv").select("region", "qty")
        >>> _ = sales.write_csv("short.csv", single_file=True)
        >>> open("short.csv").read()
        'region,qty\nnorth,2\nsouth,1\nnorth,3\n'
        """
        return self._write_folder(path, Csv(delimiter, header, null), compression, options)

    @with_users_frames
    def write_jsonl(
        self, path: Path, *, compression: str | None = None, **options: Unpack[WriteArguments]
    ) -> Result:
        r"""Write one JSON object a line. Numbers keep every digit.

        Parameters
        ----------
        path, compression, **options
            As for `write_text`.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv").select("region", "qty")
        >>> _ = sales.write_jsonl("sales.jsonl", single_file=True)
        >>> open("sales.jsonl").readline()
        '{"region":"north","qty":2}\n'
        """
        return self._write_folder(path, Jsonl(), compression, options)

    @with_users_frames
    def write_parquet(
        self, path: Path, *, compression: str | None = "snappy", **options: Unpack[WriteArguments]
    ) -> Result:
        """Write Parquet, which keeps the types as well as the values.

        Parameters
        ----------
        path, **options
            As for `write_text`.
        compression : {"snappy", "zstd", "gzip", "lz4", "brotli"} or None
            The codec inside the files.

        Examples
        --------
        >>> result = etl.read_csv("sales.csv").write_parquet("by_region", partition_by="region")
        >>> result.rows, len(result.files)
        (3, 2)
        """
        return self._write_folder(path, Parquet(), compression, options)

    @with_users_frames
    def write_orc(
        self, path: Path, *, compression: str | None = "snappy", **options: Unpack[WriteArguments]
    ) -> Result:
        """Write ORC. Times, durations and decimals of over 38 digits are refused.

        Parameters
        ----------
        path, **options
            As for `write_text`.
        compression : {"snappy", "zlib", "zstd", "lz4"} or None
            The codec inside the files.

        Examples
        --------
        >>> etl.read_csv("sales.csv").write_orc("sales", compression="zlib").rows
        3
        """
        return self._write_folder(path, Orc(), compression, options)

    @with_users_frames
    def write_avro(
        self, path: Path, *, compression: str | None = "snappy", **options: Unpack[WriteArguments]
    ) -> Result:
        """Write Avro data files, with logical types. Durations and names with spaces are refused.

        Parameters
        ----------
        path, **options
            As for `write_text`.
        compression : {"snappy", "deflate", "zstd", "bz2", "xz"} or None
            The codec inside the files.

        Examples
        --------
        >>> etl.read_csv("sales.csv").write_avro("sales", compression="deflate").rows
        3
        """
        return self._write_folder(path, Avro(), compression, options)

    @with_users_frames
    def write_excel(
        self, path: Path, *, sheet: str = "Sheet1", **options: Unpack[WriteArguments]
    ) -> Result:
        """Write an xlsx workbook, for people who open results in a spreadsheet.

        Text stays text, never a formula. A number or a time that Excel would round is written as
        text. More than 1,048,575 rows are refused.

        Parameters
        ----------
        path : str or path
            The file to make. With `partition_by` or `parts`, a folder of workbooks.
        sheet : str
            The name of its one sheet.
        **options
            As for `write_text`, without the modes "append" and "merge".

        Examples
        --------
        >>> etl.read_csv("sales.csv").write_excel("report.xlsx", sheet="Sales").rows
        3
        """
        arguments = cast(WriteArguments, workbook_options(str(path), options))
        return self.write(sink_for(target_for(path, Excel(sheet), arguments)))

    def _write_folder(
        self, path: Path, format: FileFormat, compression: str | None, options: WriteArguments
    ) -> Result:
        return self.write(sink_for(folder_target(path, format, compression, options)))


def folder_target(
    path: Path, format: FileFormat, compression: str | None, options: WriteArguments
) -> PathTarget:
    """Choose the codec. Readers of text go by a file's name, so the two must agree."""
    codec = _CODEC_ALIASES.get(spelled := str(compression).lower(), spelled)
    if isinstance(format, Parquet | Orc | Avro):
        return target_for(path, replace(format, compression=codec), options)
    if options.get("single_file") and isinstance(path, str | os.PathLike):
        name = os.fspath(path).lower()
        named = next((each for each, ending in ENDINGS.items() if name.endswith(ending)), None)
        if compression is not None and named and named != codec:
            raise UsageError(
                f"The file's name ends in {ENDINGS[named]}, but compression={compression!r}. "
                "Change one of them."
            )
        codec = named or codec
    if codec is not None:
        require_known("compression", [codec], ENDINGS)
    return target_for(path, replace(format, compression=codec), options)
