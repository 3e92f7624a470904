"""What differs between the table libraries. Each module has:

write(value, path, format)  store a table as Arrow or Parquet, and return its file's label
load(stored)                the table as it was written
head(stored)                its first rows, and how many it has, without reading the rest
to_arrow(value)             its columns, for another library
from_arrow(table, kind)     another library's columns as this kind of table; raises on any loss
split(value, columns)       a table for each value of those columns: see `splitting.Parts`
"""
