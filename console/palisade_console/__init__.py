"""Palisade's web console. It shows what the services report, and holds no policy logic."""

from palisade_console.app import create_app
from palisade_console.serving import serve

__all__ = ["create_app", "serve"]
