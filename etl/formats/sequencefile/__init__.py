"""Hadoop's SequenceFiles, read by sync marker."""
