"""Read grids of text cells below a header: delimited files and the sheets of workbooks."""
