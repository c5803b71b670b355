"""The report's findings, which are sentences computed from a study's cells."""
