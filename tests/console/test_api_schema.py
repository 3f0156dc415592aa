"""Generated requests against the OpenAPI document."""

import os
from collections import Counter

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from palisade.services import Services

from .test_api import POLICY, V1, draft

EXAMPLES = int(os.environ.get("PALISADE_API_EXAMPLES", "3"))  # for each operation
CHECKS = (
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
)
# Chance finds no name, so every other request is given ones that exist.
KNOWN = {"policy": "site", "section": "policies", "number": 1, "old": 0, "new": 1, "position": 1}
NAMES = {"gateways": "paris", "users": "grace", "{policy}": "rest", "{section}": "site"}


def test_no_request_makes_the_server_fail_or_break_its_schema(
    app, caller, silent_gateway, monkeypatch
):
    # Whatever address is generated, the server is given one on loopback.
    add = Services.add_gateway
    monkeypatch.setattr(
        Services, "add_gateway", lambda self, name, _, login: add(self, name, silent_gateway, login)
    )
    api = caller()
    caller("grace", "editor")
    assert api.post(f"{V1}/apply", json={"source": POLICY}).status_code == 200
    draft(api, f"{POLICY}# edited\n")
    schema = schemathesis.openapi.from_wsgi(f"{V1}/openapi.json", app)
    schema.validate()
    bearer = {"Authorization": api.environ_base["HTTP_AUTHORIZATION"]}
    statuses = Counter()

    def send(case):
        if statuses.total() % 2:
            name = next((NAMES[part] for part in case.path.split("/") if part in NAMES), "x")
            known = KNOWN | {"name": name}
            given = case.path_parameters or {}
            case.path_parameters = {key: known.get(key, value) for key, value in given.items()}
            if "If-Match" in (case.headers or {}):
                read = case.formatted_path if "{name}" in case.path else f"{V1}/draft"
                case.headers["If-Match"] = api.get(read).headers.get("ETag", "gone")
        statuses[case.call_and_validate(headers=bearer, checks=CHECKS).status_code] += 1

    operations = [each.ok() for each in schema.get_all_operations()]
    for operation in sorted(operations, key=lambda each: each.method == "delete"):
        settings(
            max_examples=EXAMPLES,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )(given(case=operation.as_strategy())(lambda case: send(case)))()

    print(statuses)
    assert statuses[401] == statuses[403] == 0
    assert statuses[200] > len(operations) / 2
