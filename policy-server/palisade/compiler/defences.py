"""The rows of a gateway's defences."""

from palisade.compiler.pool import Pool
from palisade.manifest import DeployedDefence
from palisade.policy.model import PolicyFile


def put_defences(pool: Pool, file: PolicyFile, gateway: str) -> list[DeployedDefence]:
    deployed = []
    for key, (policy, defence) in file.defences_of(gateway).items():
        for (table, index), row in defence.rows().items():
            pool.put(table, index, row)
        deployed.append(DeployedDefence(policy.name, key, defence.summary))
    return deployed
