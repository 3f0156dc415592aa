"""Assembles the application."""

import os
import pkgutil
from collections.abc import Mapping
from importlib import import_module

from flask import Flask

from palisade.services import Services
from palisade_console import api, formats, views
from palisade_console.context import EXTENSION, Console
from palisade_console.guard import can
from palisade_console.hardening import harden
from palisade_console.names import NameConverter
from palisade_console.navigation import navigation
from palisade_console.provider import Provider
from palisade_console.tasks import Tasks


def create_app(services: Services, environ: Mapping[str, str] = os.environ) -> Flask:
    """Its monitor and its reconciler work only while they are entered, which `serve` sees to."""
    app = Flask(__name__)
    tasks = Tasks(on_end=services.monitor.hurry)
    app.extensions[EXTENSION] = Console(
        services,
        services.acting_as("reconciler").reconciler(),
        Provider.configured(app, environ),
        tasks,
    )
    app.url_map.converters["name"] = NameConverter
    app.jinja_env.filters.update(formats.FILTERS)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(can=can, navigation=navigation, tasks_shown=tasks.shown)
    api.install(app)
    harden(app, services.store.vault.derive("console cookies"))
    for module in pkgutil.walk_packages(views.__path__, f"{views.__name__}."):
        blueprint = getattr(import_module(module.name), "blueprint", None)
        if blueprint and blueprint not in app.blueprints.values():
            app.register_blueprint(blueprint)
    return app
