"""The report: which views of a study to show, their figures, the findings and the page."""
