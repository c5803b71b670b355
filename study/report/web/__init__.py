"""The page report.html, with its template, its scripts and the data that they show."""
