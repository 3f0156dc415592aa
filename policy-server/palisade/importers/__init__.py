"""Other tools' files to policy files.

Each module's `translate` is pure. It takes `Source`s and gives an `Imported`, or raises
`PolicyError` with the lines that cannot be read at all.
"""

from palisade.importers.source import Source
from palisade.importers.writer import Imported

__all__ = ["Imported", "Source"]
