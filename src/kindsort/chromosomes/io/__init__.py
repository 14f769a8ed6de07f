"""Reads images, tables and models, and writes models. No other folder here opens a file."""
