"""Deploying a revision to the fleet. docs/deploying.md says what happens, and why.

options      how carefully it goes
vetting      the warnings that depend on where the server is
planning     one gateway's rows against a policy file
changes      what that means, in the file's words
ties         the tunnels that a change touches
steps        what is done at one gateway: stage, switch, check, confirm, revert
cohorts      which gateways switch together
conductor    the order of all steps: canaries, waves, going back
journal      a deployment's progress, in the database
queue        Procrastinate's tables, and the workers' heartbeats
workers      steps as jobs for other processes, on the queue
service      what `Services` offers
renewal      certificates for gateways that a deployment left behind
key_delivery changed keys and certificates, without a revision that was halted
reconciler   resuming, catching up and mending, in the background
"""
