"""The audit log."""

from flask import Blueprint, Response, render_template
from flask.typing import ResponseReturnValue

from palisade.errors import PalisadeError
from palisade.services.access import Role
from palisade.services.access.audit_export import as_csv
from palisade_console.context import services
from palisade_console.guard import requires
from palisade_console.paging import fetch_page, search_text

blueprint = Blueprint("audit", __name__)

MAX_EXPORT = 200_000


@blueprint.get("/audit")
@requires(Role.ADMINISTRATOR)
def index() -> ResponseReturnValue:
    audit = services().audit
    page = fetch_page(lambda skip, limit: audit.search(search_text(), skip=skip, limit=limit))
    return render_template("access/audit.html", page=page)


@blueprint.get("/audit.csv")
@requires(Role.ADMINISTRATOR)
def export() -> ResponseReturnValue:
    entries, total = services().audit.search(search_text(), limit=MAX_EXPORT)
    if total > MAX_EXPORT:
        raise PalisadeError(
            f"{total:,} entries match, and an export holds {MAX_EXPORT:,}.\nNarrow the search."
        )
    headers = {"Content-Disposition": "attachment; filename=palisade-audit.csv"}
    # Without the byte order mark, Excel misreads UTF-8.
    return Response(as_csv(entries).encode("utf-8-sig"), mimetype="text/csv", headers=headers)
