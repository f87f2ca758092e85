"""Delimited and aligned text: finding the table, and reading it in blocks.

Start at `table_layout.find_layout`. It finds the rows (`body`), then the lines above them
(`heading`, `column_names`) and below them (`table_end`), comparing each line with a `shape`.
`delimited.TextTable` then leaves out totals (`total_search`, `total_rows`) and parses `blocks`.
"""
