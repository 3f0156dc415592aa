"""Where the compiler gets keys and certificates."""

from typing import Protocol

from palisade.compiler.certificates import Certified, Trust
from palisade.policy.model import Protection
from palisade.rows import Secret


class Keyring(Protocol):
    def __call__(self, one: str, other: str, protection: Protection, /) -> Secret:
        """The key of the tunnel between two ends, whichever is named first.

        One end may be an external peer. The keys of static SAs are derived from it.
        """

    def certificate(self, gateway: str, /) -> Certified:
        """Asked only of the gateway that is being compiled."""

    def trust(self, end: str, /) -> Trust:
        """The CA of a tunnel's far end, unless the policy file gives it."""
