"""Spark's Avro module, which PySpark does not bring along."""

from importlib.metadata import version
from pathlib import Path

from tests.services import ROOT, java


def jar() -> Path:
    """Return the jar for the installed Spark, after fetching it if need be."""
    folder = ROOT / f"spark-avro-{version('pyspark')}"
    artifact = f"-Dartifact=org.apache.spark:spark-avro_2.13:{version('pyspark')}"
    ROOT.mkdir(exist_ok=True)
    fetch = ["mvn", "-B", "-q", f"{java.PLUGIN}:copy", artifact, f"-DoutputDirectory={folder}"]
    java._build(folder, [], fetch)
    return next(folder.glob("*.jar"))
