"""The two tasks, from input files to a `Result`."""
