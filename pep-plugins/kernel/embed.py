"""embed.py NAME.o NAME.c: wraps compiled eBPF in C, as `struct bytecode NAME_bytecode`."""

import sys
from pathlib import Path

SOURCE = """\
#include "kernel/program.h"
static const unsigned char bytes[] = {{{octets}}};
const struct bytecode {name}_bytecode = {{"{name}", bytes, sizeof bytes}};
"""

if __name__ == "__main__":
    compiled, wrapped = map(Path, sys.argv[1:])
    octets = ",".join(map(str, compiled.read_bytes()))
    wrapped.write_text(SOURCE.format(name=compiled.name.partition(".")[0], octets=octets))
