# yaml-language-server: $schema=../docs/policy.schema.json
# Every kind of filter and action, once. It is for looking things up, not for deploying.
version: 1
gateways:
  paris: {address: 192.0.2.1, networks: [10.1.0.0/24], identity: vpn.example.com}
  oslo:  {address: 192.0.2.2, networks: [10.2.0.0/24]}
peers:
  acme:         {address: 203.0.113.1, networks: [172.16.1.0/24], backup: acme-standby}
  acme-standby: {address: 203.0.113.2}
  museum:       {address: 203.0.113.3, networks: [172.16.3.0/24], supports: {ike_version: 1}}
  laptop:       {address: dynamic, networks: [172.16.4.0/24], identity: anna@example.com}
networks:
  printers: [10.1.0.33-10.1.0.46]
  devices: [printers, 10.1.0.50]
schedules:
  nights: {days: fri-sun, hours: 22:00-06:00, zone: Europe/Oslo}
  closing: {dates: [1-3, last], months: [mar, jun, sep, dec], start: 2024-01-01, end: 2099-12-31}
filters:
  voice: {dscp: [ef, cs5], service: udp/16384-32767}
  expiring: {to: 0.0.0.0/0, bytes: {at: 8, below: 2}}
protections:
  strong:
    ike: [aes256gcm16-prfsha384-ecp384, aes128-sha256-x25519]
    esp: [aes256gcm16-ecp384, chacha20poly1305-ecp384]
    compress: true
    ike_lifetime: 24h
    lifetime: 1h
    lifetime_bytes: 10GB
    idle_timeout: 30m
    dpd: 30s
    replay_window: 1024
    df: clear
    log_sas: true
    log_packets: 64
  signed: {auth: certificate, always_up: true}
  readable: {ah: sha256, mode: transport, dpd: "off"}
  by-hand: {auth: static, esp: aes128-sha256, ah: sha512, compress: true, replay_window: "off"}
  ancient: {ike_version: 1, ike: 3des-sha1-modp1024, esp: 3des-md5, allow_weak: true}
topologies:
  link: {type: point-to-point, members: [paris, oslo]}
policies:
  both:
    gateways: [link]
    rules:
      - {name: clocks, service: udp/123, action: protect, via: link, with: readable}
      - {name: backup, service: tcp/873, during: nights, action: protect, via: link, with: by-hand}
      - {name: books, service: tcp/5432, during: closing, action: protect, via: link, with: signed}
  paris:
    gateways: [paris]
    defences:
      normalize: {min_ttl: 16, ip_options: remove, tcp_flags: true, retransmissions: 32MB}
      rate_monitor: {threshold: 5000, ratio: 200, hold: 1m, memory: 4MB}
      syn_guard: {budget: 2000, trusted: [paris, oslo], trusted_budget: 8000, proxy: true}
      bandwidth: {links: {wan: 100Mbit}}
    ike_rules:
      - {name: staff, identity: "*@example.com", phase: 1, action: allow}
      - {name: old-ca, certificate: {issuer: "CN=Old CA,O=*"}, action: reject, log: true}
      - {name: closed, from: museum, phase: 2, during: nights, action: reject}
    rules:
      - {name: orders, from: [acme, laptop], to: paris, action: protect, with: strong}
      - {name: tickets, from: paris, to: museum, action: protect, with: ancient, limit: 1Mbit}
      - {name: floods, flood: source, action: drop}
      - {name: loops, filter: expiring, action: drop}
      - {name: bad-header, to: 0.0.0.0/0, bytes: {at: 0, is_not: 0x45}, not: {ipso: {}}, action: drop}
      - {name: labelled, ipso: {classification: secret, authority: nsa}, action: drop, log: true}
      - {name: spoofed, in_interface: wan, from: paris, action: drop}
      - {name: calls, any_of: [voice, {flow_label: 0xbeef}], action: accept, guarantee: 2Mbit}
      - {name: clock-replies, to: self, service: udp, source_port: 123, action: accept}
      - {name: swamped, to: paris, service: udp/53, flood: victim, action: drop}
      - {name: out, from: [paris, self], not: {from: devices}, action: accept, log: true}
