"""From records to tables: verdicts, one row per trial, and statistics over seeds."""
