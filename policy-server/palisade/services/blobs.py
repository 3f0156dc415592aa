"""The stored form of rows and manifests: compressed JSON, with a format number."""

import json
import zlib
from typing import Any

from palisade.errors import PalisadeError
from palisade.manifest import DeployedDefence, DeployedRule, DeployedTunnel, Manifest
from palisade.rows import Key, Rows, Secret, Value

_FORMAT = 1


def dump_rows(rows: Rows) -> bytes:
    """Of a secret, only the fingerprint is kept."""
    return _dump(rows=[(*key, row) for key, row in rows.items()])


def load_rows(blob: bytes) -> Rows | None:
    """None if they cannot be read; a walk will replace them."""
    content = _load(blob)
    if content is None:
        return None
    return {
        Key(table, tuple(index)): {name: _value(value) for name, value in row.items()}
        for table, index, row in content["rows"]
    }


def dump_manifest(manifest: Manifest) -> bytes:
    return _dump(rules=manifest.rules, tunnels=manifest.tunnels, defences=manifest.defences)


def load_manifest(blob: bytes) -> Manifest:
    content = _load(blob)
    if content is None:
        raise PalisadeError(
            "the record of a deployment is damaged.\nRestore the database from a backup."
        )
    return Manifest(
        [DeployedRule._make([*fields, tuple(rows)]) for *fields, rows in content["rules"]],
        {name: DeployedTunnel(*tunnel) for name, tunnel in content["tunnels"].items()},
        [DeployedDefence(*defence) for defence in content.get("defences", ())],
    )


def _dump(**content: object) -> bytes:
    encoder = json.JSONEncoder(check_circular=False, separators=(",", ":"), default=_tagged)
    text = encoder.encode({"format": _FORMAT, **content})
    return zlib.compress(text.encode(), level=1)


def _load(blob: bytes) -> dict[str, Any] | None:
    try:
        content: dict[str, Any] = json.loads(zlib.decompress(blob))
    except (zlib.error, ValueError):
        return None
    return content if content["format"] == _FORMAT else None


def _tagged(value: bytes | Secret) -> dict[str, str]:
    return {"fingerprint": value.fingerprint} if isinstance(value, Secret) else {"hex": value.hex()}


def _value(stored: Any) -> Value:
    if isinstance(stored, int | str):
        return stored
    if isinstance(stored, list):
        return Key(stored[0], tuple(stored[1]))
    return bytes.fromhex(stored["hex"]) if "hex" in stored else Secret(stored["fingerprint"])
