"""New certificates for gateways that the latest deployment left behind.

Each gets the revision that it already enforces. The deployment's journal stays as it is.
"""

import asyncio
import logging
from collections.abc import Collection

from palisade.errors import PolicyError
from palisade.services import revisions
from palisade.services.certificates import issuing
from palisade.services.deployments.options import Options
from palisade.services.deployments.planning import Planner
from palisade.services.deployments.service import quietly
from palisade.services.deployments.steps import Order, Result, Step, Steps, fault_of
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
    """The caller holds the lock that keeps other changes out."""
    try:
        file = revisions.policy(store.database, revision)
        deployed = [each.name for each in store.infos() if each.revision]
        planner = Planner(store, file, Options(trial=True), deployed)  # a trial only goes on
    except PolicyError as error:
        log.warning("the certificates of revision %d cannot be renewed: %s", revision, error)
        return
    steps = Steps(planner, quietly)

    async def renew_one(name: str) -> None:
        gateway, result = planner.gateways[name], await _deploy(steps, name)
        if result.head and result.record:
            own = {"gateway_id": gateway.id, "revision": revision, "trial": gateway.info.trial}
            deployment = models.Deployment(
                **own, deployed_at=now(), digest=result.head.digest, **vars(result.record)
            )
            with store.database.transaction() as session:
                session.merge(deployment)
        else:
            log.warning("%s: its certificate was not renewed: %s", name, result.error)

    async def renew_all() -> None:
        await asyncio.gather(*map(renew_one, names))

    asyncio.run(renew_all())


async def _deploy(steps: Steps, name: str) -> Result:
    staged = await steps.take(name, Order(Step.STAGE))
    if staged.error or staged.record:
        return staged
    if staged.ties:
        return Result("a tunnel would change at this end alone.\nApply again, or roll back.")
    switched = await steps.take(name, Order(Step.SWITCH, staged.head))
    if error := switched.error or (switched.head and fault_of(switched.head)):
        await steps.take(name, Order(Step.REVERT))
        return Result(error)
    confirmed = await steps.take(name, Order(Step.CONFIRM, switched.head))
    return confirmed if confirmed.error else switched
