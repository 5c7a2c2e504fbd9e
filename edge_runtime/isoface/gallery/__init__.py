"""Enrolled people, stored in one SQLite file. docs/gallery.md gives its format and guarantees."""

from isoface.gallery.gallery import Gallery
from isoface.gallery.index import GalleryIndex
from isoface.gallery.sqlite.connection import CorruptGalleryError
from isoface.gallery.validation import clean_name

__all__ = ["CorruptGalleryError", "Gallery", "GalleryIndex", "clean_name"]
