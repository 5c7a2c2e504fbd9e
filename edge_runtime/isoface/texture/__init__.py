"""Square texture maps: UV layout, extraction, quality, accumulation and rendering."""
