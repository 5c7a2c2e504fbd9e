"""Person exports and gallery backups. docs/archives.md gives their formats."""
