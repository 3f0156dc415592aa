palisade-agent.conf(5)

# NAME

palisade-agent.conf - the options of palisade-agent

# DESCRIPTION

Each line is _name_ *=* _value_. A value may be quoted, and *#* starts a
comment. The policy is not here: SNMP sets it.

*version*
	The format of this file, which is 1.

*manager*
	An address or prefix whose SNMP is exempt from the policy. Repeatable. Without
	it, SNMP from any address is exempt.

*snmp-port*
	The UDP port that is exempt. Repeatable. By default, those that snmpd has open.

*hairpin*
	An interface by which decrypted packets may leave in clear, though they came
	in by it. Repeatable. A gateway with a single interface needs this.

*backend*
	*nftables*, *iptables* (legacy) or *auto*, the default, which takes nftables
	unless the kernel lacks it or the host has rules in legacy tables.

*mark-mask*
	The bits of the packet mark that the agent owns: one run of at least 7. The
	default is 0xffffff80.

*agentx*
	snmpd's AgentX socket; _/var/agentx/master_ by default.

*vici*
	charon's VICI socket; _/var/run/charon.vici_ by default.

*state-dir*
	Where the policy is kept; _/var/lib/palisade-agent_ by default. The systemd
	units may write another only if a drop-in adds it to *ReadWritePaths=*.

*snmpd-state*
	Where *palisade-agent setup* put snmpd's keys; _/var/lib/snmp_ by default.

# SEE ALSO

*palisade-agent*(8)
