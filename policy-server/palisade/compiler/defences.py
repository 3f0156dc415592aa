"""The rows of a gateway's defences, and of its rules' classes."""

from palisade.compiler.pool import Pool
from palisade.manifest import DeployedDefence
from palisade.policy.model import PolicyFile, Rule
from palisade.rows import Key

_NAME_OCTETS = 255


def put_defences(pool: Pool, file: PolicyFile, gateway: str) -> list[DeployedDefence]:
    deployed = []
    for key, (policy, defence) in file.defences_of(gateway).items():
        for (table, index), row in defence.rows().items():
            pool.put(table, index, row)
        deployed.append(DeployedDefence(policy.name, key, defence.summary))
    return deployed


def class_of(pool: Pool, policy: str, rule: Rule) -> Key:
    name = f"{policy}/{rule.name}".encode()[:_NAME_OCTETS]
    return pool.share_class(
        {
            "palisadeBandwidthName": name.decode(errors="ignore"),
            "palisadeBandwidthLimit": rule.limit,
            "palisadeBandwidthGuarantee": rule.guarantee,
        }
    )
