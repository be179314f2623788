"""The driver's layers are one-way."""

import re
import unittest
from graphlib import TopologicalSorter

from tests.support import ROOT

SOURCE = ROOT / "src"
# Each module may use only those after it. docs/architecture.md says what they are.
LAYERS = [
    *("api", "cupti", "context", "graph", "device_launch", "texture", "module", "launch", "event"),
    *("memory", "core", "device", "stream", "qmd", "marker", "gpfifo", "check", "hw"),
    *("trace", "settings", "logging", "handle", "lock", "error", "cancellation"),
]
NOT_LAYERS = {"lib", "cancellation_points"}


def code_of(path):
    return re.sub(r"//.*", "", path.read_text())


def names_after(prefix, code):
    """The first name of each path that starts with `prefix`, also within braces."""
    for match in re.finditer(rf"\b{prefix}::(\w+|\{{[^;]*\}})", code):
        group = match[1].removeprefix("{")
        while (flat := re.sub(r"\{[^{}]*\}", "", group)) != group:
            group = flat
        yield from re.findall(r"(?:^|,)\s*([a-z_]+)", group)


class Layers(unittest.TestCase):
    def test_every_module_has_a_place(self):
        self.assertEqual({path.stem for path in SOURCE.iterdir()} - NOT_LAYERS, set(LAYERS))

    def test_no_module_uses_one_above_it(self):
        upward = []
        for path in SOURCE.rglob("*.rs"):
            layer = path.relative_to(SOURCE).parts[0].removesuffix(".rs")
            above = LAYERS[: LAYERS.index(layer)] if layer in LAYERS else []
            used = set(names_after("crate", code_of(path)))
            upward += [f"{path.relative_to(ROOT)} uses {name}" for name in above if name in used]
        self.assertEqual(upward, [])

    def test_api_files_share_code_only_through_args(self):
        """The files of `export_tables` and `lookup` may also use the module that holds them."""
        sideways = []
        for path in (SOURCE / "api").rglob("*.rs"):
            parts, code = path.relative_to(SOURCE / "api").parts, code_of(path)
            depth = len(parts) - (path.name == "mod.rs")
            to_api = "::".join(["super"] * depth)
            used = {*names_after("crate::api", code), *names_after(to_api or "self", code)}
            if parts[0] == "graph" and depth > 1:
                used.update(names_after("super", code))
            sideways += [f"{path.relative_to(ROOT)} uses {name}" for name in used - {"args"}]
        self.assertEqual(sideways, [])

    def test_the_files_of_args_form_no_cycle(self):
        files = (SOURCE / "api/args").glob("*.rs")
        uses = {path.stem: set(names_after("super", code_of(path))) for path in files}
        self.assertGreater(len(list(TopologicalSorter(uses).static_order())), 1)

    def test_the_two_sides_of_hw_do_not_use_each_other(self):
        # The ioctls' structs and the GPU's methods, by their modules in nv-abi.
        requests = {"alloc", "class", "ctrl", "escape", "uvm"}
        methods = {"compute", "copy", "host", "qmd", "tensor_map", "texture"}
        for side, other, definitions in [("rm", "arch", methods), ("arch", "rm", requests)]:
            exports = code_of(SOURCE / "hw" / other / "mod.rs")
            public = re.findall(r"pub use [^;]*|pub struct \w+", exports)
            names = re.findall(r"\b[A-Z]\w+", " ".join(public))
            for path in (SOURCE / "hw" / side).rglob("*.rs"):
                code = code_of(path)
                paths = " ".join(re.findall(r"\bhw::[^;]*", code))
                self.assertFalse({other, *names} & set(re.findall(r"\w+", paths)), path)
                self.assertFalse(definitions & set(names_after("nv_abi", code)), path)

    def test_paths_are_read_within_braces(self):
        code = "use crate::{graph, hw::{rm, Gpu}, KIB}; crate::stream::flush();"
        self.assertEqual(list(names_after("crate", code)), ["graph", "hw", "stream"])
