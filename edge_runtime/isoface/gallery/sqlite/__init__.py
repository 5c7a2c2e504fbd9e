"""The gallery's SQLite file. No SQL exists outside this package."""
