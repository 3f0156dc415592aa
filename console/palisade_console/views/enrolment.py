"""Enrolling a gateway, which tests the connection to it."""

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue

from palisade.services import Login
from palisade.services.access import Role
from palisade.snmp.usm import AUTH_PROTOCOLS, PRIV_PROTOCOLS
from palisade_console.context import console, services
from palisade_console.guard import requires
from palisade_console.responses import see_other
from palisade_console.tasks import Task

blueprint = Blueprint("enrolment", __name__)

_SUBJECT = "enrolment"


@blueprint.route("/enrol", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def start() -> ResponseReturnValue:
    if request.method != "POST":
        return _page(None)
    form, acting = request.form, services()
    name, address, user = (form[field].strip() for field in ("name", "address", "user"))
    protocols = {
        field: form.get(field, getattr(Login, field))
        for field in ("auth_protocol", "priv_protocol")
    }
    auth, priv = form["auth_passphrase"].encode(), form["priv_passphrase"].encode()
    login = Login(user, auth, priv, **protocols)

    def job() -> str:
        acting.add_gateway(name, address, login)
        acting.monitor.list_gateways()
        return "It answers, its agent is connected, and this user may change its policy."

    doing = f"Testing the connection to {address}…"
    task = console().tasks.start(
        _SUBJECT, doing, job, name=name, address=address, user=user, **protocols
    )
    return see_other(url_for(".test", task_id=task.id))


@blueprint.route("/enrol/<task_id>", methods=["GET", "POST"])
@requires(Role.ADMINISTRATOR)
def test(task_id: str) -> ResponseReturnValue:
    """A POST tests again with the same passphrases, which the page never holds."""
    task = console().tasks.get(task_id)
    if task is None or task.subject != _SUBJECT:
        return see_other(url_for(".start"))
    if request.method == "POST":
        return see_other(url_for(".test", task_id=console().tasks.retry(task).id))
    return _page(task)


def _page(task: Task | None) -> str:
    return render_template(
        "fleet/enrol.html",
        task=task,
        readings=console().monitor.readings(),
        auth_protocols=AUTH_PROTOCOLS,
        priv_protocols=PRIV_PROTOCOLS,
        defaults=Login,
    )
