"""`palisade bench`, for a checkout: its results go into build/."""

from palisade.cli.bench import bench as main

__all__ = ["main"]

if __name__ == "__main__":
    main(default_map={"output": "build/bench.json"})
