"""The API does all that the pages do. A new page fails here until it has its operations."""

from palisade.services.access import Role
from palisade_console.api.resources import RESOURCES
from palisade_console.guard import requires

from .test_routes import needs

# Each page's operation, with the API's that do the same.
COUNTERPARTS = """
GET  overview.index            list_gateways list_tunnels list_events
GET  gateways.index            list_gateways
GET  gateways.show             get_gateway list_tunnels get_traffic list_events
GET  gateways.rules            list_gateway_rules
GET  gateways.exemptions       get_gateway
POST gateways.deploy_again     redeploy
POST gateways.release          release_gateway
POST gateways.remove           remove_gateway
GET  enrolment.start           add_gateway
POST enrolment.start           add_gateway
GET  enrolment.test            add_gateway
POST enrolment.test            add_gateway
GET  events.index              list_events
GET  tunnels.index             list_tunnels
GET  tunnels.show              get_tunnel get_traffic list_events
POST tunnels.command           command_tunnel
GET  policy.index              list_rules get_rule check_draft list_hits
POST policy.save               add_rule change_rule move_rule
POST policy.move               move_rule move_item
POST policy.remove             remove_rule
GET  objects.index             list_items
GET  objects.listing           list_items check_draft
GET  objects.add               add_item
POST objects.add               add_item
GET  objects.edit              get_item list_uses
POST objects.edit              change_item
POST objects.remove            remove_item
GET  objects.choices           list_choices
GET  source.show               get_draft_source
POST source.show               replace_draft
GET  source.export             get_draft_source get_revision
GET  source.import_            translate
POST source.import_            translate import_into_draft replace_draft
GET  guide.first_tunnel        list_sites
POST guide.first_tunnel        add_tunnel
GET  tracer.index              trace trace_draft trace_test
GET  changes.review            get_draft review_draft list_clashes get_settings
POST changes.deploy            deploy_draft
POST changes.approve           approve_draft
POST changes.discard           discard_draft
POST changes.catch_up          catch_up
POST changes.plan_again        forget_plan
POST changes.require_approval  set_approval
GET  deployments.index         list_deployments
GET  deployments.show          get_deployment
GET  history.index             list_revisions
GET  history.compare           compare_revisions
GET  history.revision          get_revision compare_revisions
GET  history.roll_back         roll_back
POST history.roll_back         roll_back
POST history.restore           restore_revision
GET  keys.index                list_certificates
GET  keys.authority            get_ca_certificate
POST keys.renew                renew_certificates deploy_keys
POST keys.revoke               revoke_certificates deploy_keys
GET  keys.secrets              list_secrets
POST keys.secrets              set_secret
POST keys.rotate_all           rotate_tunnel_keys deploy_keys
POST keys.rotate_gateway       rotate_tunnel_keys deploy_keys
POST keys.rotate_snmp          rotate_snmp_keys
GET  keys.peers                list_peers
GET  keys.peer                 get_peer_sheets
POST keys.peer                 reveal_peer_keys
POST keys.rotate_peer          rotate_peer_keys deploy_keys
GET  users.index               list_users
POST users.index               add_user
GET  users.show                get_user list_sessions
POST users.set_role            set_role
POST users.set_password        set_password
POST users.sign_out            end_sessions
POST users.remove              remove_user
GET  account.show              get_identity list_sessions
POST account.change_password   set_password
POST account.sign_out_others   end_sessions
POST access.sign_out           end_sessions
GET  tokens.index              list_tokens
POST tokens.index              create_token
POST tokens.revoke             revoke_token
GET  audit.index               search_audit
GET  audit.export              search_audit
"""
TABLE = {
    (method, endpoint): names
    for method, endpoint, *names in map(str.split, COUNTERPARTS.strip().splitlines())
}
OPERATIONS = {each.handler.__name__: each for part in RESOURCES for each in part.operations}


def pages(app):
    """The least role of each. Those that need none only sign a person in."""
    roles = {(method, endpoint): need.role(method) for need, endpoint, method, _ in needs(app)}
    return {page: role for page, role in roles.items() if role}


def test_every_page_has_its_operations_and_they_need_no_lower_role(app):
    assert len(OPERATIONS) == sum(len(part.operations) for part in RESOURCES)
    assert pages(app).keys() == TABLE.keys()
    for page, role in pages(app).items():
        assert TABLE[page], page
        for name in TABLE[page]:
            assert OPERATIONS[name].scope.role.covers(role), (page, name)
            assert page[0] == "GET" or OPERATIONS[name].method != "GET", (page, name)


def test_new_page_is_noticed(app):
    app.add_url_rule("/new", "new", requires(Role.EDITOR)(lambda: ""), methods=["POST"])
    assert pages(app).keys() - TABLE.keys() == {("POST", "new")}
