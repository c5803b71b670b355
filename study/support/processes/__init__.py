"""Starting, ending and cleaning up after processes."""
