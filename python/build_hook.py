"""Adds to the wheel what scripts/install installs, so a Python environment becomes a prefix."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

OLDEST_GLIBC_MINOR = 28


def platform_tag(binaries: list[Path]) -> str:
    """Names the newest glibc whose symbols any of the files need."""
    versions = (re.findall(rb"\0GLIBC_2\.(\d+)", path.read_bytes()) for path in binaries)
    minor = max(OLDEST_GLIBC_MINOR, *(int(minor) for found in versions for minor in found))
    return f"manylinux_2_{minor}_{platform.machine()}"


class Prefix(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not os.environ.get("FERRULE_BUILD") and not all(map(shutil.which, ["cargo", "cc"])):
            raise SystemExit("Building Ferrule needs Rust (rustup.rs) and gcc. Its wheel does not.")
        self.stage = tempfile.TemporaryDirectory()
        prefix = Path(self.stage.name)
        subprocess.run([Path(self.root, "scripts/install"), prefix], check=True)

        # A wheel cannot hold links. `ferrule run` makes its own, and a linker follows this script.
        for link in [path for path in prefix.rglob("*") if path.is_symlink()]:
            link.unlink()
        libraries = list(prefix.glob("lib/ferrule/*.so*"))
        (prefix / "lib/ferrule/libcuda.so").write_text("INPUT(libcuda.so.1)\n")

        command = prefix / "bin/ferrule"
        build_data.update(
            pure_python=False,
            tag=f"py3-none-{platform_tag([command, *libraries])}",
            shared_scripts={str(command): command.name},
            shared_data={str(prefix / name): name for name in ("include", "lib", "share")},
        )

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.stage.cleanup()
