palisade-agent(8)

# NAME

palisade-agent - enforce a firewall and IPsec policy that SNMP sets

# SYNOPSIS

*palisade-agent* [_option_]...

*palisade-agent setup* [_option_]...

# DESCRIPTION

*palisade-agent* is a subagent of *snmpd*(8). It serves the tables of RFC 4807,
and makes netfilter, XFRM and strongSwan equal to them. It enforces its stored
policy as it starts, stays in the foreground, and logs to standard error.
Stopping it leaves the policy in force.

All traffic passes until a policy is first bound. From then on, what no rule
accepts is dropped, until a release. SNMP with the managers is always exempt.

*palisade-agent setup* prepares snmpd, checks charon's settings, and prints the
command that enrols this gateway on the policy server.

# OPTIONS

*--config* _file_
	Read options from _file_. Each option of *palisade-agent.conf*(5) can also be
	given on the command line, as *--*_name_ _value_, which overrides the file or
	adds to a repeatable option.

*--once*
	Enforce the stored policy and exit. _palisade-agent-early.service_ does this
	before the network comes up.

*--release*
	Stop enforcing any policy and exit. All traffic then passes, *in clear*. The
	running agent must be stopped first.

*--help*, *--version*
	Print the options, or the version.

# OPTIONS OF SETUP

*--user* _name_
	The SNMPv3 user; _palisade_ by default.

*--name* _name_
	The gateway's name in the printed command; its host name by default.

*--address* _ip_
	Where managers reach snmpd; every address by default.

*--trap-sink* _ip_[:_port_]
	Where notifications go.

*--snmpd-conf* _file_, *--snmpd-state* _directory_, *--strongswan-conf* _file_
	Where those are, if not in Debian's places.

# ENVIRONMENT

*PALISADE_AUTH_PASS*, *PALISADE_PRIV_PASS*
	The passphrases for *setup*. Without them it asks, or makes some up and shows
	them once.

# EXIT STATUS

0 on success, 1 on failure, and 2 for a wrong option.

# FILES

_/etc/palisade-agent.conf_
	The options of both systemd units.

_/var/lib/palisade-agent_
	The stored policy, which includes keys. If it is damaged, the agent keeps
	it as _damaged-N.db_, and drops all but the exempt traffic until the
	policy is deployed again.

_/usr/share/palisade/mibs_
	The MIB modules: give Net-SNMP's tools *-M /usr/share/palisade/mibs -m ALL*.

# EXAMPLES

To get back in after a policy has cut you off:

```
systemctl stop palisade-agent
palisade-agent --config /etc/palisade-agent.conf --release
systemctl start palisade-agent
```

# SEE ALSO

*palisade-agent.conf*(5), *snmpd*(8), *snmpset*(1), *swanctl*(8)
