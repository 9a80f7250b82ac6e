"""The sink behind `write_text`, `write_parquet` and their kin: a folder of parts, or one file."""
