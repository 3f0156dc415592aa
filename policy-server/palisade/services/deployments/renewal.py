"""New certificates and CRLs for gateways that the latest deployment left behind.

Each gets the revision that it already enforces. The deployment's journal stays as it is.
"""

import asyncio
import logging
from collections.abc import Collection

from palisade.errors import PolicyError
from palisade.services import revisions
from palisade.services.certificates import issuing
from palisade.services.deployments.options import Options
from palisade.services.deployments.planning import Planner, Progress
from palisade.services.deployments.service import quietly
from palisade.services.deployments.steps import Order, Result, Step, Steps, fault_of
from palisade.services.reports import GatewayChange, Phase
from palisade.services.store import Store
from palisade_db import models
from palisade_db.models.base import now

log = logging.getLogger(__name__)


def overdue(store: Store, names: Collection[str]) -> dict[int, list[str]]:
    """Those of the gateways that need a certificate, by the revision that they enforce."""
    held = {each.revision for each in store.infos() if each.name in names} if names else set()
    found = {
        revision: [each.name for each in issuing.overdue(store, revision) if each.name in names]
        for revision in filter(None, held)
    }
    return {revision: due for revision, due in found.items() if due}


def renew(store: Store, revision: int, names: Collection[str]) -> None:
    for change in refresh(store, revision, names, quietly):
        if change.error:
            log.warning("%s: its certificate was not renewed: %s", change.name, change.error)


def refresh(
    store: Store, revision: int, names: Collection[str], progress: Progress
) -> list[GatewayChange]:
    """The caller holds the lock that keeps other changes out."""
    try:
        file = revisions.policy(store.database, revision)
        deployed = [each.name for each in store.infos() if each.revision]
        planner = Planner(store, file, Options(trial=True), deployed)  # a trial only goes on
    except PolicyError as error:
        return [GatewayChange(name, str(error), phase=Phase.FAILED) for name in names]
    steps = Steps(planner, progress)

    async def refresh_one(name: str) -> GatewayChange:
        gateway, result = planner.gateways[name], await _deploy(steps, name)
        if not (result.head and result.record):
            return GatewayChange(name, result.error, phase=Phase.FAILED)
        own = {"gateway_id": gateway.id, "revision": revision, "trial": gateway.info.trial}
        deployment = models.Deployment(
            **own, deployed_at=now(), digest=result.head.digest, **vars(result.record)
        )
        with store.database.transaction() as session:
            session.merge(deployment)
        return GatewayChange(name, rows=result.rows, pdus=result.pdus, phase=Phase.DONE)

    async def refresh_all() -> list[GatewayChange]:
        return await asyncio.gather(*map(refresh_one, names))

    return asyncio.run(refresh_all())


async def _deploy(steps: Steps, name: str) -> Result:
    staged = await steps.take(name, Order(Step.STAGE))
    if staged.error or staged.record:
        return staged
    if staged.ties:
        cause = "a tunnel would change, which takes a deployment to both ends."
        return Result(f"{cause}\nApply again, or roll back.")
    switched = await steps.take(name, Order(Step.SWITCH, staged.head))
    if error := switched.error or (switched.head and fault_of(switched.head)):
        await steps.take(name, Order(Step.REVERT))
        return Result(error)
    confirmed = await steps.take(name, Order(Step.CONFIRM, switched.head))
    return confirmed if confirmed.error else switched
