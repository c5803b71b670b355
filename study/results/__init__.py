"""The tables that are derived from records: verdicts, rows of trials, and statistics of cells."""
