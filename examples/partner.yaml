# yaml-language-server: $schema=../docs/policy.schema.json
# A tunnel to a partner's firewall. `palisade peer-sheet partner.yaml acme` prints their side.
version: 1
gateways:
  paris: {address: 192.0.2.1, networks: [10.1.0.0/24]}
peers:
  acme:
    address: 192.0.2.9
    networks: [10.9.0.0/24]
    supports: {ike_version: 2, ike: aes256-sha256-modp2048, esp: aes256-sha256-modp2048}
protections:
  partner:
    ike: [aes256gcm16-prfsha384-ecp384, aes256-sha256-modp2048]
    esp: aes256-sha256-modp2048
    ike_lifetime: 24h
    lifetime: 1h
policies:
  partners:
    gateways: [paris]
    rules:
      - {name: ssh, from: 203.0.113.0/24, to: self, service: tcp/22, action: accept}
      - {name: dns-ntp, from: self, service: [udp/53, udp/123], action: accept}
      - {name: orders, from: acme, to: 10.1.0.20, service: tcp/443, action: protect, with: partner}
tests:
  - {from: 10.9.0.7, to: 10.1.0.20, service: tcp/443, expect: protect}
  - {from: 10.9.0.7, to: 10.1.0.21, service: tcp/443, expect: drop}
