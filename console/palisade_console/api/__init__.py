"""The REST API and the metrics. Like the pages, they only carry requests to the services."""

from flask import Flask

from palisade_console.api import failures, metrics, openapi
from palisade_console.api.resources import RESOURCES
from palisade_console.api.routing import PREFIX


def install(app: Flask) -> None:
    """Comes before the guard, which would send an unknown route to the sign-in page."""
    metrics.install(app)
    app.before_request(failures.refuse_unknown_route)
    app.register_blueprint(openapi.blueprint, url_prefix=PREFIX)
    for resource in RESOURCES:
        app.register_blueprint(resource.blueprint, url_prefix=PREFIX, name_prefix="api")
