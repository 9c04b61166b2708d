"""Starts the servers, runs the rows of the benchmark in turn, and reports."""
