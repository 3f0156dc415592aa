"""Changing a policy file's text as a careful person would: nothing moves but what was asked.

All of it is pure. `layout` finds where each value stands, `document` splices the text, `items`
speaks of rules and objects rather than of paths, and `lines` compares and joins whole texts.
"""
