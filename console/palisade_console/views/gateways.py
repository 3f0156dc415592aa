"""The list of gateways, and the page of each."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from palisade.errors import quote
from palisade.services.access import Role
from palisade.services.reports import RuleStatus
from palisade_console.context import console
from palisade_console.guard import requires
from palisade_console.monitor import Reading
from palisade_console.paging import paginate

T = TypeVar("T")

blueprint = Blueprint("gateways", __name__)


@blueprint.get("/")
@requires(Role.VIEWER)
def home() -> ResponseReturnValue:
    return redirect(url_for(".index"))


@blueprint.get("/gateways")
@requires(Role.VIEWER)
def index() -> ResponseReturnValue:
    readings = console().monitor.readings()
    return render_template(
        "gateways.html",
        total=len(readings),
        troubled=sum(1 for reading in readings if reading.troubled),
        page=paginate(_search(readings, _gateway_fields)),
    )


@blueprint.get("/gateways/<name:name>")
@requires(Role.VIEWER)
def show(name: str) -> ResponseReturnValue:
    reading = console().monitor.watch(name)
    if reading is None:
        abort(404, f"No gateway is called {quote(name)}. It may have been removed.")
    found = _search(enumerate(reading.rules or (), start=1), _rule_fields)
    return render_template("gateway.html", reading=reading, page=paginate(found))


def _search(items: Iterable[T], fields: Callable[[T], Iterable[str]]) -> list[T]:
    """The items whose fields hold every word of the request's search."""
    words = request.args.get("q", "").casefold().split()
    texts = ((item, " ".join(fields(item)).casefold()) for item in items)
    return [item for item, text in texts if all(word in text for word in words)]


def _gateway_fields(reading: Reading) -> Iterable[str]:
    return reading.gateway.name, reading.gateway.address, reading.state


def _rule_fields(numbered: tuple[int, RuleStatus]) -> Iterable[str]:
    _, rule = numbered
    return rule.policy, rule.name, rule.source, rule.destination, rule.service, rule.action
