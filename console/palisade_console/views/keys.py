"""Certificates, secrets, the keys of tunnels, and what an external peer needs to know."""

from collections.abc import Callable, Iterable
from http import HTTPStatus

from flask import Blueprint, Response, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from palisade.errors import InvalidError, PalisadeError, count
from palisade.services import Services
from palisade.services.access import Role
from palisade.services.reports import KeyOutcome
from palisade_console.context import console, services
from palisade_console.guard import requires
from palisade_console.paging import paginate, search
from palisade_console.responses import see_other
from palisade_console.views.gateways import deployed, known

blueprint = Blueprint("keys", __name__, url_prefix="/keys")


@blueprint.get("")
@requires(Role.ADMINISTRATOR)
def index() -> ResponseReturnValue:
    certificates = services().keys.certificates.all()
    found = search(
        certificates, lambda each: (each.holder, each.serial, each.issuer, each.validity)
    )
    return render_template("keys/certificates.html", total=len(certificates), page=paginate(found))


@blueprint.get("/authority.pem")
@requires(Role.ADMINISTRATOR)
def authority() -> ResponseReturnValue:
    headers = {"Content-Disposition": "attachment; filename=palisade-ca.pem"}
    pem = services().keys.certificates.authority()
    return Response(pem, mimetype="application/x-pem-file", headers=headers)


@blueprint.post("/certificates/<name:name>/renew")
@requires(Role.ADMINISTRATOR)
def renew(name: str) -> ResponseReturnValue:
    def job(acting: Services) -> str:
        _check(acting.keys.certificates.renew([name]))
        return deployed(acting.deploy_keys(), f"Renewed the certificate of {name}.")

    return _start(url_for(".index"), f"Renewing the certificate of {name}…", job)


@blueprint.post("/certificates/<name:name>/revoke")
@requires(Role.ADMINISTRATOR)
def revoke(name: str) -> ResponseReturnValue:
    serial = request.form["serial"]

    def job(acting: Services) -> str:
        acting.keys.certificates.revoke(name, serial)
        return deployed(acting.deploy_keys(), f"Revoked the certificate of {name}.")

    return _start(url_for(".index"), f"Revoking certificate {serial[:40]}…", job)


@blueprint.route("/secrets", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def secrets() -> ResponseReturnValue:
    error = None
    if request.method == "POST":
        name = request.form["name"].strip()
        try:
            services().set_secret(name, request.form["value"].encode())
            return see_other(url_for(".secrets"), f"Stored {name}. The next deployment uses it.")
        except PalisadeError as refusal:
            error = refusal
    page = render_template(
        "keys/secrets.html", page=paginate(services().keys.secret_names()), error=error
    )
    return page, HTTPStatus.UNPROCESSABLE_ENTITY if error else HTTPStatus.OK


@blueprint.post("/rotate")
@requires(Role.ADMINISTRATOR)
def rotate_all() -> ResponseReturnValue:
    return _rotate(url_for(".secrets"), lambda acting: acting.keys.rotate_tunnels())


@blueprint.post("/gateways/<name:name>/rotate")
@requires(Role.ADMINISTRATOR)
def rotate_gateway(name: str) -> ResponseReturnValue:
    page = url_for("gateways.show", name=known(name).gateway.name)
    return _rotate(page, lambda acting: acting.keys.rotate_tunnels([name]))


@blueprint.post("/gateways/<name:name>/rotate-snmp")
@requires(Role.ADMINISTRATOR)
def rotate_snmp(name: str) -> ResponseReturnValue:
    def job(acting: Services) -> str:
        _check(acting.keys.rotate_snmp([name]))
        return f"Changed the SNMP keys of {name}."

    page = url_for("gateways.show", name=known(name).gateway.name)
    return _start(page, "Changing the SNMP keys…", job)


@blueprint.get("/peers")
@requires(Role.ADMINISTRATOR)
def peers() -> ResponseReturnValue:
    return render_template("keys/peers.html", page=paginate(services().peers.all()))


@blueprint.route("/peers/<name:name>", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def peer(name: str) -> ResponseReturnValue:
    """The sheet to print. A POST, which the audit log records, has the keys on it."""
    try:
        sheets = services().peers.sheets(name)
    except InvalidError as error:
        abort(HTTPStatus.NOT_FOUND, str(error))
    revealed = services().keys.reveal(name) if request.method == "POST" else []
    keys = {(key.gateway, key.protection): key for key in revealed}
    return render_template("keys/sheet.html", name=name, sheets=sheets, keys=keys)


@blueprint.post("/peers/<name:name>/rotate")
@requires(Role.ADMINISTRATOR)
def rotate_peer(name: str) -> ResponseReturnValue:
    return _rotate(url_for(".peers"), lambda acting: acting.keys.rotate_peer(name), f" of {name}")


def _rotate(page: str, discard: Callable[[Services], int], whose: str = "") -> ResponseReturnValue:
    def job(acting: Services) -> str:
        if total := discard(acting):
            return deployed(acting.deploy_keys(), f"Rotated {count(total, 'key')}{whose}.")
        return "There is no generated key to rotate."

    return _start(page, f"Rotating the keys{whose}…", job)


def _start(page: str, doing: str, job: Callable[[Services], str]) -> ResponseReturnValue:
    acting = services()
    console().tasks.start(page, doing, lambda: job(acting))
    return see_other(page)


def _check(outcomes: Iterable[KeyOutcome]) -> None:
    for outcome in outcomes:
        if outcome.error:
            raise PalisadeError(outcome.error)
