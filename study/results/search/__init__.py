"""The results of a search: its candidates, and what each cell's search found."""
