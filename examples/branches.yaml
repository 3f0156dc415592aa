# yaml-language-server: $schema=../docs/policy.schema.json
# Branches reach the head office, and each other through it.
version: 1
gateways:
  hq:         {address: 192.0.2.1, networks: [10.1.0.0/16], backup: hq-standby}
  hq-standby: {address: 192.0.2.2}
  lyon:       {address: 192.0.2.3, networks: [10.3.0.0/24], tags: [branch]}
  bergen:     {address: 172.16.0.2, public_address: 192.0.2.4, networks: [10.4.0.0/24], tags: [branch]}
  kiosk:      {address: dynamic, networks: [10.5.0.0/24], tags: [branch]}
protections:
  strong: {esp: aes256gcm16-ecp384, lifetime: 1h}
topologies:
  wan: {type: hub-and-spoke, hub: hq, spokes: tag:branch, spoke_to_spoke: true, with: strong}
schedules:
  office-hours: {days: mon-fri, hours: 08:00-18:00, zone: Europe/Paris}
services:
  web: [tcp/80, tcp/443]
  housekeeping: [udp/53, udp/123]
policies:
  everywhere:
    gateways: [wan, hq-standby]
    rules:
      - {name: ssh, from: 203.0.113.0/24, to: self, service: tcp/22, action: accept}
      - {name: dns-ntp, from: self, service: housekeeping, action: accept}
      - {name: no-telnet, service: tcp/23, action: drop, log: true}
      - {name: vpn, action: protect, via: wan}
  browsing:
    gateways: [tag:branch]
    in_interface: lan
    rules:
      - {name: web, service: web, during: office-hours, action: accept}
tests:
  - {from: 10.3.0.5, to: 10.1.0.10, service: tcp/445, expect: protect, peer: hq}
  - {from: 10.3.0.5, to: 10.5.0.5, service: udp/5060, expect: protect}
  - {from: 10.3.0.5, to: 203.0.113.9, service: tcp/443, in_interface: lan, at: 2030-01-07 09:00, expect: accept}
  - {from: 10.3.0.5, to: 203.0.113.9, service: tcp/443, in_interface: lan, at: 2030-01-06 09:00, expect: drop}
