# yaml-language-server: $schema=../docs/policy.schema.json
# Servers that encrypt what they send each other, in transport mode, with certificates.
version: 1
gateways:
  db-1: {address: 192.0.2.11, tags: [db]}
  db-2: {address: 192.0.2.12, tags: [db]}
  db-3: {address: 192.0.2.13, tags: [db]}
protections:
  hosts: {mode: transport, auth: certificate}
topologies:
  cluster: {type: full-mesh, members: tag:db, with: hosts}
policies:
  servers:
    gateways: [cluster]
    rules:
      - {name: replication, service: tcp/5432, action: protect, via: cluster}
      - {name: ssh, from: 203.0.113.0/24, to: self, service: tcp/22, action: accept}
      - {name: dns-ntp, from: self, service: [udp/53, udp/123], action: accept}
tests:
  - {from: 192.0.2.11, to: 192.0.2.13, service: tcp/5432, expect: protect, peer: db-3}
