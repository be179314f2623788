"""Ferrule works once installed or unpacked, and programs can link against it."""

import os
import shutil
from pathlib import Path

from harness import project
from harness.abi import catalog
from tests.installed import packages
from tests.support import BUILD, ROOT, InFolder, needs, run

CLIENT = """
#include <cuda.h>
#include <ferrule.h>
#include <stdio.h>
int main(void) {
    int version = 0, devices = 0;
    if (cuInit(0) || cuDriverGetVersion(&version) || cuDeviceGetCount(&devices)) return 1;
    printf("%d %d", version, devices);
}
"""
CUPTI_CLIENT = """
#include <dlfcn.h>
#include <stdio.h>
int cuptiGetVersion(int *version);
int main(void) {
    int linked, opened;
    int (*get)(int *) = dlsym(dlopen("libcupti.so.13", RTLD_NOW), "cuptiGetVersion");
    return cuptiGetVersion(&linked) || get(&opened) || !printf("%d %d", linked, opened);
}
"""
CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(client C CXX)
find_package(CUDAToolkit REQUIRED)
find_package(Ferrule 0.1 REQUIRED)
add_executable(client client.c)
target_link_libraries(client Ferrule::cuda)
"""
CARGO_CONFIG = """
[target.'cfg(target_os = "linux")']
runner = ["ferrule", "run", "--"]
"""
RUST_TEST = """
extern "C" { fn dlopen(name: *const u8, flags: i32) -> usize; }
#[test]
fn finds_a_driver() { assert_ne!(unsafe { dlopen(b"libcuda.so\\0".as_ptr(), 1) }, 0); }
"""
PREBUILT = {"FERRULE_BUILD": str(BUILD)}
SOFT = {"FERRULE_GPU": "soft"}


class Installed(InFolder):
    def assert_runs_a_stock_program(self, prefix):
        [test] = catalog.select(catalog.everything(), ["plain_nvcc"])
        app, expected = test.program.build(BUILD), test.expected.read_text()
        env = {**SOFT, "CUDA_HOME": str(project.toolkit()), "CUDA_CACHE_DISABLE": "1"}
        self.assertEqual(run(prefix / "bin/ferrule", "run", "--", app, env=env).stdout, expected)
        found = run(prefix / "bin/ferrule", "run", "sh", "-c", "command -v nvidia-smi", env=SOFT)
        self.assertEqual(Path(found.stdout.strip()).resolve(), (prefix / "bin/ferrule").resolve())
        self.assertIn(
            "GPU 0: NVIDIA H100", run(prefix / "bin/ferrule", "smi", "-L", env=SOFT).stdout
        )

    def test_cupti_is_found_by_name_and_by_version(self):
        """As a client that was linked with NVIDIA's library finds it, and one that opens it."""
        theirs, client = self.folder / "libcupti.so.13", self.folder / "client"
        source = self.write("theirs.c", "int cuptiGetVersion(int *version) { return 1; }")
        run("cc", "-shared", source, f"-Wl,-soname,{theirs.name},--default-symver", "-o", theirs)
        source = self.write("client.c", CUPTI_CLIENT)
        run("cc", source, theirs, f"-Wl,--disable-new-dtags,-rpath,{self.folder}", "-o", client)
        done = run(self.install() / "bin/ferrule", "run", "--", client, env=SOFT)
        self.assertEqual((done.stdout, done.stderr), ("130001 130001", ""))

    def install(self):
        prefix = self.folder / "prefix"
        run(ROOT / "scripts/install", prefix, env=PREBUILT)
        return prefix

    def test_from_the_tarball_in_a_folder_with_a_space(self):
        tarball = packages()[-1]
        place = self.folder / "my tools"
        place.mkdir()
        run("tar", "-xf", tarball, "-C", place)
        [prefix] = place.iterdir()
        self.assert_runs_a_stock_program(prefix)

    def test_from_a_clone_that_is_then_deleted(self):
        clone, prefix = self.folder / "clone", self.folder / "prefix"
        shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns("target", ".*"))
        (clone / "build").mkdir()
        for name in ("ferrule", "libcuda.so", "libcupti.so", "libsoftgpu.so"):
            shutil.copy(BUILD / name, clone / "build")
        for _ in range(2):  # Installing over an earlier copy must work too.
            run(clone / "scripts/install", prefix, env={"FERRULE_BUILD": str(clone / "build")})
        shutil.rmtree(clone)
        self.assert_runs_a_stock_program(prefix)

    @needs("pkg-config")
    def test_linking_with_pkg_config(self):
        search = {"PKG_CONFIG_PATH": str(self.install() / "lib/pkgconfig")}
        flags = run("pkg-config", "--cflags", "--libs", "ferrule", env=search).stdout.split()
        client = self.folder / "client"
        source = self.write("client.c", CLIENT)
        for compiler in ("cc", project.toolkit() / "bin/nvcc"):
            run(compiler, source, f"-I{project.toolkit()}/include", *flags, "-o", client)
            self.assertEqual(run(client, env=SOFT).stdout, "13020 1")

    def test_nvcc_builds_for_the_native_card(self):
        ferrule, app = (
            (self.install() / "bin/ferrule", "run", "--chip=t4", "--"),
            self.folder / "app",
        )
        nvcc, source = project.toolkit() / "bin/nvcc", ROOT / "examples/cmake/histogram.cu"
        built = run(*ferrule, nvcc, "-arch=native", "-v", source, "-o", app, env=SOFT)
        self.assertIn("-arch=sm_75", built.stderr)
        self.assertIn("are right", run(*ferrule, app, env=SOFT).stdout)

    def test_cargo_runs_its_tests_on_ferrule(self):
        self.write("Cargo.toml", '[package]\nname = "client"\nedition = "2021"\n')
        self.write("src/lib.rs", RUST_TEST)
        self.write(".cargo/config.toml", CARGO_CONFIG)
        env = {**SOFT, "PATH": f"{self.install()}/bin:{os.environ['PATH']}"}
        self.assertIn("1 passed", run("cargo", "test", "--lib", env=env, cwd=self.folder).stdout)

    def test_the_version_the_manual_and_completions(self):
        prefix = self.install()
        version = run(prefix / "bin/ferrule", "--version").stdout
        self.assertRegex(version, r"^ferrule [\d.]+ \(commit [0-9a-f]{7,}\)\n$")
        self.assertIn(r"\-\-chip", (prefix / "share/man/man1/ferrule-run.1").read_text())
        script = prefix / "share/bash-completion/completions/ferrule"
        complete = "COMP_WORDS=(ferrule run --chip r) COMP_CWORD=3; _ferrule ferrule r --chip"
        offered = run("bash", "-c", f'. "$0"; {complete}; echo "${{COMPREPLY[*]}}"', script)
        self.assertEqual(offered.stdout, "rtx3090 rtx4090 rtx5090\n")

    @needs("cmake")
    def test_linking_with_cmake(self):
        prefix, build = self.install(), self.folder / "build"
        self.write("client.c", CLIENT)
        self.write("CMakeLists.txt", CMAKE_PROJECT)
        settings = (f"-DCUDAToolkit_ROOT={project.toolkit()}", f"-DCMAKE_PREFIX_PATH={prefix}")
        run("cmake", "-S", self.folder, "-B", build, *settings)
        run("cmake", "--build", build)
        self.assertEqual(run(Path(build, "client"), env=SOFT).stdout, "13020 1")
