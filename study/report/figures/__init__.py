"""The report's figures, drawn with matplotlib. `catalog` lists them."""
