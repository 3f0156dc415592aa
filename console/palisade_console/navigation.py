"""The sidebar."""

from typing import NamedTuple

from flask import request, url_for

from palisade_console.guard import can, need_of


class Link(NamedTuple):
    label: str
    icon: str
    endpoint: str
    also: tuple[str, ...] = ()  # paths that belong to it, besides those under its own

    @property
    def allowed(self) -> bool:
        need = need_of(self.endpoint)
        return bool(need and need.to_read and can(need.to_read))

    @property
    def nearness(self) -> int:
        """The length of its longest path that the request's is under."""
        paths = url_for(self.endpoint), *self.also
        under = (path for path in paths if f"{request.path}/".startswith(f"{path}/"))
        return max(map(len, under), default=0)


SECTIONS = {
    "Fleet": (
        Link("Overview", "overview", "overview.index"),
        Link("Gateways", "gateway", "gateways.index", also=("/enrol",)),
        Link("Tunnels", "tunnel", "tunnels.index"),
        Link("Events", "bell", "events.index"),
    ),
    "Policy": (
        Link(
            "Rules",
            "rules",
            "policy.index",
            also=(
                *("/objects/policies", "/objects/new/policies"),
                *("/objects/tests", "/objects/new/tests", "/first-tunnel"),
            ),
        ),
        Link("Objects", "objects", "objects.index"),
        Link("Trace", "trace", "tracer.index"),
        Link("Review", "review", "changes.review"),
        Link("Deployments", "deploy", "deployments.index"),
        Link("History", "history", "history.index"),
    ),
    "Settings": (
        Link("Keys", "key", "keys.index"),
        Link("Users", "users", "users.index"),
        Link("API tokens", "code", "tokens.index"),
        Link("Audit log", "log", "audit.index"),
    ),
}


def navigation() -> tuple[dict[str, list[Link]], Link | None]:
    """The links that the user may follow, under their headings; and the current one."""
    sections = {name: [link for link in links if link.allowed] for name, links in SECTIONS.items()}
    near = [link for links in sections.values() for link in links if link.nearness]
    current = max(near, key=lambda link: link.nearness, default=None)
    return {name: links for name, links in sections.items() if links}, current
