"""Asking the user, at a terminal or on stdin."""

import os
import sys

import click

from palisade.errors import PalisadeError


def passphrase(variable: str, prompt: str) -> bytes:
    if variable in os.environ:
        return os.fsencode(os.environ[variable])
    if sys.stdin.isatty():
        return os.fsencode(click.prompt(prompt, hide_input=True, err=True))
    if line := sys.stdin.buffer.readline().rstrip(b"\r\n"):
        return line
    raise PalisadeError(f"no {prompt.lower()} was given.\nSet {variable}, or use a terminal.")


def new_secret(prompt: str) -> bytes:
    from palisade.services.keys import MAX_SECRET

    if sys.stdin.isatty():
        typed = click.prompt(prompt, hide_input=True, confirmation_prompt=True, err=True)
        return os.fsencode(typed)
    return sys.stdin.buffer.read(2 * MAX_SECRET).removesuffix(b"\n").removesuffix(b"\r")


def confirm(question: str) -> None:
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        click.echo(err=True)
    if answer.strip().lower() not in ("y", "yes"):
        raise PalisadeError('nothing was applied.\nAnswer "y", or give --yes.')
