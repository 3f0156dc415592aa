"""Palisade's SQL store: the models, and a database that is migrated when it is opened."""

from palisade_db.database import Database, DatabaseError

__all__ = ["Database", "DatabaseError"]
