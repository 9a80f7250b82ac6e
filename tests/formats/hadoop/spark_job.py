"""One JVM's work for test_against_spark.py: write theirs/, and copy ours/ to Parquet in back/.

It runs in its own process, since it needs a jar and changes the JVM's time zone.
"""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession

home, jar = Path(sys.argv[1]), sys.argv[2]
wishes = json.loads((home / "wishes.json").read_text())
settings = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraClassPath": jar,
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -Duser.timezone=UTC",
    "spark.hadoop.fs.defaultFS": "file:///",
    "spark.hadoop.io.seqfile.compress.blocksize": 300,
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.warehouse.dir": str(home),
    "spark.ui.enabled": "false",
}
spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
jvm = spark._jvm
io = jvm.org.apache.hadoop.io


def use_zone(zone):
    jvm.java.util.TimeZone.setDefault(jvm.java.util.TimeZone.getTimeZone(zone))
    spark.conf.set("spark.sql.session.timeZone", zone)


def writable(name, value):
    if name == "NullWritable":
        return io.NullWritable.get()
    made = getattr(io, name)() if name in ("ByteWritable", "ShortWritable") else None
    if made is not None:  # Python's numbers reach Java as int or long.
        data = value.to_bytes(1 if name == "ByteWritable" else 2, signed=True)
        made.readFields(jvm.java.io.DataInputStream(jvm.java.io.ByteArrayInputStream(data)))
        return made
    return getattr(io, name)(bytes.fromhex(value) if name == "BytesWritable" else value)


def write_sequence_file(name, classes, rows, kind, codec):
    configuration = spark._jsc.hadoopConfiguration()
    path = jvm.org.apache.hadoop.fs.Path(str(home / "theirs" / name))
    factory = io.compress.CompressionCodecFactory(configuration)
    writer = io.SequenceFile.createWriter(
        path.getFileSystem(configuration),
        configuration,
        path,
        *(jvm.java.lang.Class.forName(f"org.apache.hadoop.io.{each}") for each in classes),
        io.SequenceFile.CompressionType.valueOf(kind),
        factory.getCodecByName(codec),
    )
    for number, row in enumerate(rows):
        writer.append(*map(writable, classes, row))
        if number % 7 == 6:
            writer.sync()
    writer.close()


for wish in wishes["sequence_files"]:
    write_sequence_file(*wish)

for path in (home / "ours").iterdir():
    spark.read.format(path.suffix[1:]).load(str(path)).write.parquet(str(home / "back" / path.name))

for name, query, codec, zone, calendar in wishes["tables"]:
    use_zone(zone)
    spark.conf.set("spark.sql.avro.datetimeRebaseModeInWrite", calendar)
    writer = spark.sql(query).write.format(name.rpartition(".")[2])
    writer.option("compression", codec).save(str(home / "theirs" / name))

spark.stop()
