"""Reading and writing: tables, settings files, reports, and folders that appear whole."""
