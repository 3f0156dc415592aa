"""A remote server's users, tokens and audit log."""

from collections.abc import Iterable
from dataclasses import dataclass

from palisade.remote.connection import Connection, decode, segment
from palisade.services.access import NewToken, Role, TokenInfo, UserInfo
from palisade.services.audit import Entry


@dataclass(frozen=True)
class RemoteUsers:
    api: Connection

    def all(self) -> list[UserInfo]:
        return self.api.every(UserInfo, "/users")

    def get(self, name: str) -> UserInfo:
        return decode(UserInfo, self.api.get(f"/users/{segment(name)}"))

    def add(self, name: str, role: Role, password: str) -> UserInfo:
        body = {"name": name, "role": role, "password": password}
        return decode(UserInfo, self.api.call("POST", "/users", body))

    def set_role(self, name: str, role: Role) -> UserInfo:
        answer = self.api.call("PUT", f"/users/{segment(name)}/role", {"role": role})
        return decode(UserInfo, answer)

    def set_password(self, name: str, password: str) -> UserInfo:
        answer = self.api.call("PUT", f"/users/{segment(name)}/password", {"password": password})
        return decode(UserInfo, answer)

    def remove(self, name: str) -> UserInfo:
        return decode(UserInfo, self.api.call("DELETE", f"/users/{segment(name)}"))


@dataclass(frozen=True)
class RemoteTokens:
    api: Connection

    def all(self) -> list[TokenInfo]:
        return self.api.every(TokenInfo, "/tokens")

    def create(self, owner: str, name: str, scopes: Iterable[str], days: int) -> NewToken:
        body = {"owner": owner, "name": name, "scopes": list(scopes), "days": days}
        return decode(NewToken, self.api.call("POST", "/tokens", body))

    def revoke(self, token_id: str) -> TokenInfo:
        return decode(TokenInfo, self.api.call("DELETE", f"/tokens/{segment(token_id)}"))


class RemoteAccess:
    def __init__(self, api: Connection) -> None:
        self.users = RemoteUsers(api)
        self.tokens = RemoteTokens(api)


@dataclass(frozen=True)
class RemoteAudit:
    api: Connection

    def search(self, text: str, *, limit: int) -> tuple[list[Entry], int]:
        return self.api.counted(Entry, "/audit", limit, search=text)
