"""How carefully a deployment goes."""

from dataclasses import dataclass

from palisade.errors import InvalidError
from palisade.services.store import Enrolled

_LIMITS = {"wave_size": (1, 10_000), "confirm_timeout": (2, 3600), "soak": (0, 3600)}
_TUNNEL_SECONDS = 30
_ANSWER_SECONDS = 20


@dataclass(frozen=True)
class Options:
    trial: bool = False  # gateways that have no policy yet log what they would drop, and pass it
    canaries: tuple[str, ...] = ()  # by default, the first gateway that is ready
    wave_size: int = 100
    confirm_timeout: int = 120  # seconds after which a gateway that is cut off goes back
    soak: int = 0  # seconds between a wave's switch and its check
    force: bool = False  # neither wait for the far ends of tunnels, nor check that they come up

    def __post_init__(self) -> None:
        for name, (least, most) in _LIMITS.items():
            if not least <= getattr(self, name) <= most:
                raise InvalidError(
                    f"the {name.replace('_', ' ')} is out of range.", f"Use {least} to {most:,}."
                )

    @property
    def tunnel_patience(self) -> float:
        """The seconds that a tunnel has to come up, which leave time to confirm."""
        return min(_TUNNEL_SECONDS, self.confirm_timeout / 2)

    @property
    def patience(self) -> float:
        """The seconds for which a gateway may fail to answer, from its switch on."""
        return min(_ANSWER_SECONDS, self.confirm_timeout / 4)

    def tries(self, gateway: Enrolled) -> bool:
        """As far as the store knows. The planner refuses one that turns out to enforce a policy."""
        return self.trial and (gateway.info.revision is None or gateway.info.trial)
