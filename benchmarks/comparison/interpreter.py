"""The one Python that runs us and all our peers. `python3 -m comparison.interpreter` prints its path."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "tensor-peers"
OURS = ("python=3.12", "numpy=2", "cbor2", "ml_dtypes")
PEERS = ("pyzmq", "pytorch-cpu", "pyarrow-core", "libarrow-flight", "grpcio", "ray-core=2.54")


def interpreter() -> Path:
    """Installs it from conda-forge, the first time."""
    prefix = CACHE / f"python-{hashlib.sha256(' '.join(OURS + PEERS).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "python.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            print(f"installing Python and the peers in {prefix}", file=sys.stderr)
            create = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", *OURS, *PEERS]
            subprocess.run(create, stdout=sys.stderr, check=True)
            (prefix / "installed").touch()
    return prefix / "bin/python"


if __name__ == "__main__":
    print(interpreter())
