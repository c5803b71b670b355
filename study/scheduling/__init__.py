"""Running trials on Ray. No module outside this package imports it."""
