"""Why a gateway did not do what it was asked."""

from palisade.errors import PalisadeError


class GatewayError(PalisadeError):
    """Concerns one gateway. The others go on."""


class UnreachableError(GatewayError):
    """No answer came."""


class CredentialsError(GatewayError):
    """snmpd answered, but does not let this user in."""


class AgentAbsentError(GatewayError):
    """snmpd answered, but palisade-agent did not."""


class MalformedError(GatewayError):
    """The answer is authentic, but not what the MIB describes."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"its answer makes no sense: {cause}.\nCheck that the server is as new as the agent."
        )
