"""Taking changed keys and certificates to the gateways, without rolling out a halted revision."""

from collections import defaultdict
from collections.abc import Sequence

from palisade.services.deployments import journal, renewal
from palisade.services.deployments.journal import Entry
from palisade.services.deployments.planning import Progress
from palisade.services.deployments.service import Deployments
from palisade.services.reports import DeploymentReport, DeploymentState, GatewayChange, Phase
from palisade.services.store import Enrolled, Store

_NO_REVISION = "it has no revision, and the latest was halted.\nApply again, or roll back."


def deliver(deployments: Deployments, progress: Progress) -> DeploymentReport:
    """The caller holds the lock that keeps other changes out."""
    store = deployments.store
    while journal.latest_state(store.database) == DeploymentState.RUNNING:
        deployments.resume()  # it was interrupted or is waiting, and has canaries of its own
    for entry in journal.recent(store.database, 1):
        done = set(entry.names(Phase.DONE))
        gateways = [
            each
            for each in store.gateways().values()
            if each.pending_revision or (each.name in done and each.is_managed)
        ]
        if _is_halted(entry, gateways):
            return DeploymentReport(None, _in_place(store, gateways, progress), ())
    return deployments.redeploy(progress)


def _is_halted(entry: Entry, gateways: Sequence[Enrolled]) -> bool:
    """Whether deploying it again would give a gateway the policy that a failure kept from it."""
    if entry.status.state not in (DeploymentState.FAILED, DeploymentState.SUPERSEDED):
        return False
    # One that was removed and added again has no phase, and may be the one that failed.
    others = set(entry.names(*set(Phase) - {Phase.HALTED, Phase.REVERTED}))
    return any(
        info.revision != entry.status.revision or (info.trial and not entry.options.trial)
        for info in (each.info for each in gateways if each.name not in others)
    )


def _in_place(
    store: Store, gateways: Sequence[Enrolled], progress: Progress
) -> tuple[GatewayChange, ...]:
    by_revision, changes = defaultdict(list), []
    for gateway in gateways:
        if gateway.info.revision:
            by_revision[gateway.info.revision].append(gateway.name)
        else:
            changes.append(GatewayChange(gateway.name, _NO_REVISION, phase=Phase.FAILED))
    for revision, names in by_revision.items():
        changes += renewal.refresh(store, revision, names, progress)
    return tuple(sorted(changes, key=lambda change: change.name))
