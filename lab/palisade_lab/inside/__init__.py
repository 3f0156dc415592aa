"""The code that runs inside the lab, in its one controller process.

Namespaces belong to threads, and the controller gives each call a new thread. So a call may enter
a node's namespaces, or pin itself to a CPU, and need not undo it.
"""
