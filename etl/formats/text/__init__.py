"""Plain text: lines in, and Hadoop's or Sqoop's delimited values out."""
