"""Segments one chromosome, straightens it, and measures its sizes, bands and centromere."""
