"""Finding, decoding and comparing image files."""
