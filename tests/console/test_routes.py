"""Every route of the application, whoever wrote it: who gets in."""

import pytest
from werkzeug.routing.converters import AnyConverter, NumberConverter

from palisade.services.access import Role, Scope
from palisade_console import guard

PUBLIC = {
    *("access.setup", "access.sign_in", "access.to_provider", "access.from_provider"),
    *("health.check", "openapi.document", "static"),
}
# What a viewer may change is their own.
VIEWERS_FORMS = {
    *("access.sign_out", "account.change_password", "account.sign_out_others"),
    *("tokens.index", "tokens.revoke"),
}
ADMINISTRATORS_ONLY = ("/users", "/audit", "/enrol", "/keys")


def requests(app):
    """Each method of each route, with its endpoint. Signing out comes last."""

    def example(converter):
        if isinstance(converter, AnyConverter):
            return min(converter.items)
        return 1 if isinstance(converter, NumberConverter) else "paris"

    urls = app.url_map.bind("localhost")
    found = []
    for rule in app.url_map.iter_rules():
        values = {name: example(converter) for name, converter in rule._converters.items()}
        for method in sorted(rule.methods - {"HEAD", "OPTIONS"}):
            found.append((rule.endpoint, method, urls.build(rule.endpoint, values, method)))
    return sorted(found, key=lambda request: request[0] == "access.sign_out")


def needs(app):
    with app.app_context():
        return [(guard.need_of(endpoint), endpoint, *rest) for endpoint, *rest in requests(app)]


def pages(app):
    return [(need, *rest) for need, *rest in needs(app) if need.to_read]


def for_programs(app):
    found = [(need, *rest) for need, *rest in needs(app) if need.scope]
    assert {need.scope for need, *_ in found} == set(Scope)
    return found


def test_every_route_says_who_may_use_it(app):
    assert [endpoint for need, endpoint, *_ in needs(app) if need is None] == []
    assert {endpoint for need, endpoint, *_ in needs(app) if need == guard.public} == PUBLIC
    for need, endpoint, method, path in pages(app):
        if method != "GET" and endpoint not in VIEWERS_FORMS:
            assert need.role(method) is not Role.VIEWER, endpoint
        if path.startswith(ADMINISTRATORS_ONLY):
            assert need.role(method) is Role.ADMINISTRATOR, endpoint


def test_route_that_does_not_say_is_refused_to_all(app, request):
    app.add_url_rule("/forgotten", "forgotten", lambda: "inside")
    assert [endpoint for need, endpoint, *_ in needs(app) if need is None] == ["forgotten"]
    assert request.getfixturevalue("admin").get("/forgotten").status_code == 403


def test_every_route_refuses_a_stranger(app, stranger):
    form = {"csrf_token": stranger.csrf_token()}
    for need, endpoint, method, path in needs(app):
        if endpoint not in PUBLIC:
            answer = stranger.open(path, method=method, data=form)
            refusal = (401, "") if need.scope else (303, "/sign-in")
            assert (answer.status_code, (answer.location or "")[:8]) == refusal, path


@pytest.mark.parametrize("role", Role)
def test_every_page_refuses_exactly_the_roles_that_are_too_low(app, visitor, role):
    client = visitor(role)
    form = {"csrf_token": client.csrf_token()}
    for need, _, method, path in pages(app):
        answer = client.open(path, method=method, data=form)
        refused = answer.status_code == 403 and "This needs the" in answer.text
        assert refused != role.covers(need.role(method)), (method, path)
        assert answer.status_code < 500, (method, path)


def test_every_route_for_programs_refuses_a_cookie_and_every_other_scope(app, admin, caller):
    others = {scope: caller(scopes=set(Scope) - {scope}) for scope in Scope}
    for need, _, method, path in for_programs(app):
        assert admin.open(path, method=method).status_code == 401, (method, path)
        answer = others[need.scope].open(path, method=method)
        assert answer.status_code == 403, (method, path)
        assert need.scope in answer.json["errors"][0]["cause"]
        if method != "GET":
            assert need.scope.role is not Role.VIEWER, (method, path)


def test_every_route_for_programs_refuses_exactly_the_roles_that_are_too_low(app, caller, services):
    client = caller("grace", Role.ADMINISTRATOR)
    for role in reversed(Role):
        services.access.users.set_role("grace", role)
        for need, _, method, path in for_programs(app):
            answer = client.open(path, method=method)
            assert (answer.status_code == 403) != role.covers(need.scope.role), (method, path)
            assert answer.status_code < 500, (method, path)
            assert "Set-Cookie" not in answer.headers


def test_every_form_needs_the_visitors_own_csrf_token(app, stranger, admin):
    posts = [path for need, _, method, path in needs(app) if method == "POST" and not need.scope]
    assert "/sign-out" in posts
    forms = {}, {"csrf_token": stranger.csrf_token()}
    for path in posts:
        assert all("form has expired" in admin.post(path, data=form).text for form in forms), path
    assert admin.signed_in


def test_route_for_programs_takes_a_token_with_its_scope_and_no_cookie(app, services, request):
    view = guard.bearer(Scope.DEPLOY)(lambda: "inside")
    app.add_url_rule("/example", "example", view, methods=["POST"])
    admin = request.getfixturevalue("admin")

    def post(*scopes):
        secret = services.access.tokens.create("admin", "ci", scopes).secret
        return app.test_client().post("/example", headers={"Authorization": f"Bearer {secret}"})

    assert post("deploy").text == "inside"
    assert post("read", "draft").status_code == 403
    assert admin.submit("/example").status_code == 401
