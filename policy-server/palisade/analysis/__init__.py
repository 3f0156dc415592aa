"""What can be known of a policy before it is pushed. All of this is pure."""

from palisade.analysis.checks import blockers, findings
from palisade.analysis.packets import packet
from palisade.analysis.tracing import outcomes, trace
from palisade.analysis.verdicts import verdict_diff

__all__ = ["blockers", "findings", "outcomes", "packet", "trace", "verdict_diff"]
