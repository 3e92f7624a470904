"""Tables and arrays for Barca: pandas, polars, pyarrow, DuckDB and numpy."""
