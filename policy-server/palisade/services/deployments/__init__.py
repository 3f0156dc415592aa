"""Deploying a revision to the fleet. docs/deploying.md says what happens, and why.

planning     one gateway's rows against a policy file
changes      what that means, in the file's words
ties         the tunnels that a change touches
steps        what is done at one gateway: stage, switch, check, confirm, revert
cohorts      which gateways switch together
conductor    the order of all steps: canaries, waves, going back
journal      a deployment's progress, in the database
workers      steps as jobs for other processes, on the queue
service      what `Services` offers
renewal      certificates for gateways that a deployment left behind
reconciler   resuming, catching up and mending, in the background
"""
