"""What the services keep, in their own terms. Each method is one transaction."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from palisade.errors import PalisadeError, quote, suggest
from palisade.manifest import Manifest
from palisade.rows import Rows
from palisade.services import blobs
from palisade.services.reports import GatewayInfo
from palisade.services.vault import Vault
from palisade.snmp.session import format_endpoint
from palisade.snmp.usm import Credentials
from palisade_db import Database, models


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

    @property
    def name(self) -> str:
        return self.info.name


class Store:
    def __init__(self, database: Database, vault: Vault) -> None:
        self.database = database
        self.vault = vault

    def gateways(self) -> dict[str, Enrolled]:
        """All of them, in the order of their names."""
        query = select(models.Gateway, models.Deployment).outerjoin(models.Deployment)
        with self.database.transaction() as session:
            found = [self._enrolled(*row) for row in session.execute(query)]
        return {gateway.name: gateway for gateway in sorted(found, key=lambda each: each.name)}

    def named(self, names: Iterable[str]) -> list[Enrolled]:
        gateways = self.gateways()
        try:
            return [gateways[name] for name in dict.fromkeys(names)]
        except KeyError as error:
            name = error.args[0]
            mend = suggest(name, gateways, "`palisade gateway list` shows those that were added.")
            raise PalisadeError(f"no gateway is named {quote(name)}.\n{mend}") from None

    def add_gateway(self, name: str, host: str, port: int, credentials: Credentials) -> None:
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
        )
        with self.database.transaction() as session:
            session.add(gateway)

    def remove_gateway(self, gateway: Enrolled) -> None:
        """Its deployment, snapshot and tunnel keys go with it."""
        with self.database.transaction() as session:
            session.execute(delete(models.Gateway).filter_by(id=gateway.id))

    def latest_source(self) -> str | None:
        with self.database.transaction() as session:
            latest = _latest_revision(session)
            return latest.source if latest else None

    def begin_deployment(self, source: str, gateways: Iterable[Enrolled]) -> int:
        """Store a revision, unless the latest has the same text, and return its number."""
        with self.database.transaction() as session:
            revision = _latest_revision(session)
            if revision is None or revision.source != source:
                number = revision.number + 1 if revision else 1
                revision = models.Revision(number=number, source=source)
                session.add(revision)
                session.flush()
            covered = models.Gateway.id.in_([gateway.id for gateway in gateways])
            session.execute(
                update(models.Gateway).where(covered).values(pending_revision=revision.number)
            )
            return revision.number

    def finish_deployment(
        self, gateway: Enrolled, revision: int, digest: bytes, manifest: Manifest
    ) -> None:
        blob = blobs.dump_manifest(manifest)
        with self.database.transaction() as session:
            session.merge(
                models.Deployment(
                    gateway_id=gateway.id, revision=revision, digest=digest, manifest=blob
                )
            )
            _clear_pending(session, gateway)

    def forget_deployment(self, gateway: Enrolled) -> None:
        with self.database.transaction() as session:
            session.execute(delete(models.Deployment).filter_by(gateway_id=gateway.id))
            _clear_pending(session, gateway)

    def manifest(self, gateway: Enrolled) -> Manifest:
        query = select(models.Deployment.manifest).filter_by(gateway_id=gateway.id)
        with self.database.transaction() as session:
            blob = session.scalar(query)
        return Manifest() if blob is None else blobs.load_manifest(blob)

    def recall_rows(self, gateway: Enrolled, digest: bytes) -> Rows | None:
        query = select(models.Snapshot.rows).filter_by(gateway_id=gateway.id, digest=digest)
        with self.database.transaction() as session:
            blob = session.scalar(query)
        return None if blob is None else blobs.load_rows(blob)

    def remember_rows(self, gateway: Enrolled, digest: bytes, rows: Rows) -> None:
        snapshot = models.Snapshot(gateway_id=gateway.id, digest=digest, rows=blobs.dump_rows(rows))
        with self.database.transaction() as session:
            session.merge(snapshot)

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
        info = GatewayInfo(
            row.name,
            format_endpoint(row.host, row.port),
            row.user_name,
            engine,
            deployment.revision if deployment else None,
            deployment.deployed_at if deployment else None,
        )
        digest = deployment.digest if deployment else None
        return Enrolled(row.id, row.host, row.port, credentials, info, digest, row.pending_revision)


def _latest_revision(session: Session) -> models.Revision | None:
    return session.scalar(select(models.Revision).order_by(models.Revision.number.desc()).limit(1))


def _clear_pending(session: Session, gateway: Enrolled) -> None:
    session.execute(update(models.Gateway).filter_by(id=gateway.id).values(pending_revision=None))
