"""What the services keep, in their own terms. Each method is one transaction."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, Row, delete, func, select, union_all, update

from palisade.errors import MissingError, quote, suggest
from palisade.manifest import Manifest
from palisade.rows import Rows
from palisade.services import blobs
from palisade.services.reports import GatewayInfo
from palisade.services.vault import Vault
from palisade.snmp.session import format_endpoint
from palisade.snmp.usm import Credentials
from palisade_db import Database, models

_FEW = 200  # names, that a query may list
_BATCH = 50  # deployments in memory at once; each may be of megabytes


@dataclass(frozen=True)
class Enrolled:
    """A gateway that `gateway add` has stored."""

    id: int
    host: str
    port: int
    credentials: Credentials
    info: GatewayInfo
    deployed_digest: bytes | None
    pending_revision: int | None
    engine_boots: int = 0  # snmpd's boot counter at the last deployment

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def is_managed(self) -> bool:
        """It has a revision or is due one, as a released gateway is not."""
        return bool(self.info.revision or self.pending_revision)


class Store:
    def __init__(self, database: Database, vault: Vault) -> None:
        self.database = database
        self.vault = vault
        self._short_manifests: dict[int, tuple[object, Manifest]] = {}

    def gateways(self) -> dict[str, Enrolled]:
        """All of them, in the order of their names."""
        return self._gateways()

    def infos(self) -> list[GatewayInfo]:
        """The same, without the work of unsealing their keys."""
        return [_info(*row) for row in self._rows()]

    def with_engine(self, engine_id: bytes) -> list[GatewayInfo]:
        return [_info(*row) for row in self._rows(models.Gateway.engine_id == engine_id)]

    def hosts(self) -> dict[str, str]:
        """Where each gateway is managed, in the order of their names."""
        with self.database.reading() as session:
            found = session.execute(select(models.Gateway.name, models.Gateway.host))
            return dict(sorted(found.all()))

    def in_force(self) -> dict[int, int]:
        """On how many gateways each revision is."""
        revision = models.Deployment.revision
        with self.database.reading() as session:
            found = session.execute(select(revision, func.count()).group_by(revision))
            return dict(found.all())

    def named(self, names: Iterable[str]) -> list[Enrolled]:
        wanted = list(dict.fromkeys(names))
        is_few = len(wanted) <= _FEW and all(name.isprintable() for name in wanted)
        gateways = self._gateways(models.Gateway.name.in_(wanted)) if is_few else self._gateways()
        try:
            return [gateways[name] for name in wanted]
        except KeyError as error:
            name = error.args[0]
            known = (each.name for each in self.infos())
            mend = suggest(name, known, "`palisade gateway list` shows those that were added.")
            raise MissingError(f"no gateway is named {quote(name)}.", mend) from None

    def add_gateway(
        self, name: str, host: str, port: int, credentials: Credentials, due: int | None = None
    ) -> None:
        """`due` is the revision that it is to get."""
        engine = credentials.engine_id.hex()
        gateway = models.Gateway(
            name=name,
            host=host,
            port=port,
            engine_id=credentials.engine_id,
            user_name=credentials.user,
            auth_protocol=credentials.auth_protocol,
            priv_protocol=credentials.priv_protocol,
            sealed_auth_key=self.vault.seal(credentials.auth_key, f"auth key of {engine}"),
            sealed_priv_key=self.vault.seal(credentials.priv_key, f"priv key of {engine}"),
            pending_revision=due,
        )
        with self.database.transaction() as session:
            session.add(gateway)

    def set_credentials(self, gateway: Enrolled, credentials: Credentials) -> None:
        engine, new, seal = credentials.engine_id.hex(), credentials.successor, self.vault.seal
        change = (
            update(models.Gateway)
            .filter_by(id=gateway.id)
            .values(
                sealed_auth_key=seal(credentials.auth_key, f"auth key of {engine}"),
                sealed_priv_key=seal(credentials.priv_key, f"priv key of {engine}"),
                sealed_next_keys=new
                and seal(new.auth_key + new.priv_key, f"next keys of {engine}"),
            )
        )
        with self.database.transaction() as session:
            session.execute(change)

    def remove_gateway(self, gateway: Enrolled) -> None:
        """Its deployment, snapshot and tunnel keys go with it."""
        with self.database.transaction() as session:
            session.execute(delete(models.Gateway).filter_by(id=gateway.id))

    def forget_deployment(self, gateway: Enrolled) -> None:
        with self.database.transaction() as session:
            session.execute(delete(models.Deployment).filter_by(gateway_id=gateway.id))
            session.execute(
                update(models.Gateway).filter_by(id=gateway.id).values(pending_revision=None)
            )

    def manifest(self, gateway: Enrolled) -> Manifest:
        query = select(models.Deployment.manifest).filter_by(gateway_id=gateway.id)
        with self.database.reading() as session:
            blob = session.scalar(query)
        return Manifest() if blob is None else blobs.load_manifest(blob)

    def manifest_without_rules(self, gateway: Enrolled) -> Manifest:
        """Read once for each deployment: a poller asks every few seconds, and rules are many."""
        version = gateway.deployed_digest, gateway.info.deployed_at
        known = self._short_manifests.get(gateway.id)
        if known is None or known[0] != version:
            known = version, replace(self.manifest(gateway), rules=[])
            self._short_manifests[gateway.id] = known
        return known[1]

    def deployed_hashes(self) -> dict[tuple[int, bytes], bytes]:
        """A hash of each gateway's deployed rows and manifest, by its ID and their digest."""
        table = models.Deployment
        query = select(table.gateway_id, table.digest, table.rows, table.manifest)
        with self.database.transaction() as session:
            found = session.execute(query.execution_options(yield_per=_BATCH))
            return {
                (number, digest): hashlib.sha256(rows + manifest).digest()
                for number, digest, rows, manifest in found
                if rows
            }

    def recall_rows(self, gateway: Enrolled, digest: bytes) -> Rows | None:
        """The rows that the gateway holds when it reports `digest`, if they are known."""
        deployed, seen = (
            select(table.rows).filter_by(gateway_id=gateway.id, digest=digest)
            for table in (models.Deployment, models.Snapshot)
        )
        with self.database.transaction() as session:
            found = session.scalars(union_all(deployed, seen)).all()
        loaded = (blobs.load_rows(blob) for blob in found if blob)
        return next((rows for rows in loaded if rows is not None), None)

    def remember_rows(self, gateway: Enrolled, digest: bytes, rows: Rows) -> None:
        snapshot = models.Snapshot(gateway_id=gateway.id, digest=digest, rows=blobs.dump_rows(rows))
        with self.database.transaction() as session:
            session.merge(snapshot)

    def _rows(self, *wanted: ColumnElement[bool]) -> list[Row[models.Gateway, models.Deployment]]:
        query = select(models.Gateway, models.Deployment).outerjoin(models.Deployment)
        with self.database.reading() as session:
            rows = session.execute(query.where(*wanted)).all()
        return sorted(rows, key=lambda row: row[0].name)

    def _gateways(self, *wanted: ColumnElement[bool]) -> dict[str, Enrolled]:
        return {row[0].name: self._enrolled(*row) for row in self._rows(*wanted)}

    def _enrolled(self, row: models.Gateway, deployment: models.Deployment | None) -> Enrolled:
        engine = row.engine_id.hex()
        credentials = Credentials(
            row.engine_id,
            row.user_name,
            row.auth_protocol,
            row.priv_protocol,
            self.vault.unseal(row.sealed_auth_key, f"auth key of {engine}"),
            self.vault.unseal(row.sealed_priv_key, f"priv key of {engine}"),
        )
        if row.sealed_next_keys:
            keys = self.vault.unseal(row.sealed_next_keys, f"next keys of {engine}")
            size = len(credentials.auth_key)
            successor = replace(credentials, auth_key=keys[:size], priv_key=keys[size:])
            credentials = replace(credentials, successor=successor)
        info = _info(row, deployment)
        digest, boots = (deployment.digest, deployment.engine_boots) if deployment else (None, 0)
        return Enrolled(
            row.id, row.host, row.port, credentials, info, digest, row.pending_revision, boots
        )


def _info(row: models.Gateway, deployment: models.Deployment | None) -> GatewayInfo:
    return GatewayInfo(
        row.name,
        format_endpoint(row.host, row.port),
        row.user_name,
        row.engine_id.hex(),
        deployment.revision if deployment else None,
        deployment.deployed_at if deployment else None,
        deployment.trial if deployment else False,
    )
