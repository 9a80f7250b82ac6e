"""Zip and tar archives, whose members are read as the files of a folder are."""
