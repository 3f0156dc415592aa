"""The API's operations. A route, once released, is a promise: add to it, and never change it."""

from palisade_console.api.resources import (
    access,
    deployments,
    draft,
    gateways,
    items,
    keys,
    revisions,
    tunnels,
)

RESOURCES = tuple(
    module.resource
    for module in (gateways, tunnels, draft, items, deployments, revisions, keys, access)
)
