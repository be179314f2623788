"""`ferrule check`: each program in bugs/ with its bug and without, and the command around them."""

import atexit
import json
import os
import re
import signal
import subprocess
import tempfile
import unittest
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from harness import project
from harness.abi import catalog
from tests.support import BUILD, InFolder, run

BUGS = Path(__file__).with_name("bugs")
CHECK = (BUILD / "ferrule", "check")
FOUND = 86
HOPPER = ("-arch=sm_90", "-lineinfo")
PROGRAMS = tempfile.TemporaryDirectory()
atexit.register(PROGRAMS.cleanup)


def nvcc(*arguments, cwd=None):
    toolkit = project.toolkit()
    run(toolkit / "bin/nvcc", f"-L{toolkit}/lib", *arguments, cwd=cwd)


@cache
def build(name, flags=HOPPER):
    program = Path(PROGRAMS.name) / "-".join(re.findall(r"\w+", name + "".join(flags)))
    nvcc("-g", "-std=c++17", *flags, BUGS / f"{name}.cu", "-o", program)
    return program


def marks(name):
    """For each case of a file, its kind of finding and the lines that must be named."""
    found = defaultdict(lambda: (set(), set()))
    text = (BUGS / f"{name}.cu").read_text()
    for number, line in enumerate(text.splitlines(), 1):
        if mark := re.search(r"\S +// (\w+): ([a-z-]+)$", line):
            found[mark[1]][0].add(mark[2])
            found[mark[1]][1].add(number)
    assert set(found) == set(re.findall(r"^CASE\((\w+)\)", text, re.MULTILINE))
    return {case: (kind, lines) for case, ((kind,), lines) in found.items()}


def check(*command, options=(), env=None):
    """The exit status, the findings and stderr."""
    with tempfile.NamedTemporaryFile("r") as report:
        done = subprocess.run(
            [*CHECK, "--format=json", "--output", report.name, *options, "--", *command],
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=120,
        )
        return done.returncode, json.load(report)["findings"], done.stderr


def lines_named(finding, name):
    frames = (frame for detail in finding["details"] for frame in detail["frames"])
    return {frame["line"] for frame in frames if frame.get("file", "").endswith(f"/{name}.cu")}


def problems(program, name, case, kind, lines, **settings):
    status, findings, errors = check(program, case, "mended", **settings)
    if status or findings:
        yield f"{case}: the twin has status {status}: {json.dumps(findings, indent=1)} {errors}"
    status, findings, errors = check(program, case, "bug", **settings)
    is_found = any(f["kind"] == kind and lines <= lines_named(f, name) for f in findings)
    if status != FOUND or not is_found:
        yield f"{case}: no {kind} at {lines}: {json.dumps(findings, indent=1)} {errors}"


class Bugs(unittest.TestCase):
    def assert_found(self, name, flags=HOPPER, only=None, **settings):
        program, cases = build(name, flags), marks(name)

        def attempt(case):
            return list(problems(program, name, case, *cases[case], **settings))

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            found = [problem for each in pool.map(attempt, only or cases) for problem in each]
        self.assertFalse(found, "\n".join(found))

    def test_memory(self):
        self.assert_found("memory")

    def test_uninitialised(self):
        self.assert_found("uninitialised")

    def test_races(self):
        self.assert_found("races")

    def test_races_in_another_order(self):
        self.assert_found("races", env={"SOFTGPU_SEED": "1"})

    def test_asynchronous(self):
        self.assert_found("asynchronous", ("-gencode=arch=compute_90a,code=sm_90a", "-lineinfo"))

    def test_barriers(self):
        self.assert_found("barriers")

    def test_streams(self):
        self.assert_found("streams")

    def test_streams_in_another_order(self):
        self.assert_found("streams", env={"SOFTGPU_SEED": "1"})

    def test_hot_loops(self):
        self.assert_found("hot")

    def test_each_check_alone_in_compiled_code(self):
        for name in ("memory", "uninitialised", "races", "streams", "barriers"):
            # Only the records for races have the line of a kernel that a free races with.
            cases = marks(name).keys() - {"freed_elsewhere"}
            settings = {"env": {"SOFTGPU_COMPILE": "all"}, "options": ("--only", name)}
            with self.subTest(name):
                self.assert_found(name, only=cases, **settings)

    def test_code_for_debugging(self):
        cases = ["past_end", "inlined", "local_array", "shared_end", "after_free"]
        self.assert_found("memory", ("-arch=sm_90", "-G"), cases)

    def test_the_compilers_default_target(self):
        """That is Turing's code, and PTX for any other card."""
        cases = ["skipped", "each_branch", "two_barriers", "absent_lane"]
        for chip in ("t4", "h100"):
            self.assert_found("barriers", ("-lineinfo",), cases, options=("--chip", chip))


class RightPrograms(unittest.TestCase):
    def test_a_graph_that_a_kernel_launches_follows_that_kernel(self):
        [test] = catalog.select(catalog.everything(), ["device_launch/graphs"])
        self.assertEqual(check(test.program.build(BUILD))[:2], (0, []))

    def test_machine_code_needs_no_mark_where_a_warps_lanes_meet(self):
        """NVIDIA's assembler is not public, so its name takes the compiler's place in a note."""
        compiled = build("races", (*HOPPER, "--no-compress"))
        assembled = compiled.with_name("assembled")
        assembled.write_bytes(compiled.read_bytes().replace(b"\0ptxas\0", b"\0nvasm\0"))
        assembled.chmod(0o755)
        self.assertEqual(check(compiled, "within_warp", "bug")[0], FOUND)
        self.assertEqual(check(assembled, "within_warp", "bug")[:2], (0, []))
        self.assertEqual(check(assembled, "reverse", "bug")[0], FOUND)

    def test_cub_and_thrust_have_only_their_known_findings(self):
        """docs/check.md explains each. The stacks must lead through the templates to the caller."""
        status, findings, _ = check(build("../algorithms"))
        source = BUGS.with_name("algorithms.cu").read_text().splitlines()
        found = set()
        for finding in findings:
            frames = (frame for detail in finding["details"] for frame in detail["frames"])
            caller = next(it for it in frames if "check_thrust" in it.get("function", ""))
            found.add((finding["kind"], re.search(r"thrust::(\w+)", source[caller["line"] - 1])[1]))
        known = {("stream-race", "stable_sort"), ("uninitialised", "set_intersection")}
        self.assertEqual((status, found), (FOUND, known))
        run(*CHECK, "--only=memory,races,barriers", build("../algorithms"))


class Command(InFolder):
    def findings(self, name, case, *options):
        return check(build(name), case, "bug", options=options)[1]

    def test_a_finding_says_who_where_and_of_what(self):
        text = run(*CHECK, build("memory"), "after_free", "bug", status=FOUND).stderr
        place = r"      \S+/memory\.cu:\d+"
        lines = [
            r"^use-after-free: a write of 4 bytes at 0x\w+, 0 bytes inside an allocation of 128 .*",
            r"  written by thread \(0,0,0\) of block \(0,0,0\) in void after_free<true>\(int\*\)",
            place,
            rf"  launched on the default stream\n{place} in void case_after_free<true>\(\)",
            r".* in main",
            rf"  allocated\n(.*\n)+  freed\n{place} in .*\n.*\n",
            r"ferrule: 1 finding\n$",
        ]
        self.assertRegex(text, "\n".join(lines))

    def test_a_static_kernel_of_relocatable_code_has_its_own_name(self):
        source, program = self.folder / "local.cu", self.folder / "local"
        source.write_text(
            "static __global__ void clear(int *word) { *word = 0; }\n"
            "int main() { clear<<<1, 1>>>(nullptr); cudaDeviceSynchronize(); }\n"
        )
        nvcc(*HOPPER, "-rdc=true", source, "-o", program)
        self.assertEqual([it["kernel"] for it in check(program)[1]], ["clear(int*)"])

    def test_the_line_is_the_users_own(self):
        (finding,) = self.findings("memory", "atomic_bin")
        self.assertEqual(finding["file"], str(BUGS / "memory.cu"))
        self.assertEqual({finding["line"]}, marks("memory")["atomic_bin"][1])

    def test_without_lines_the_offset_is_given(self):
        _, (finding,), _ = check(build("barriers", ("-arch=sm_90",)), "not_in_mask", "bug")
        place = finding["details"][0]["frames"][0]["function"]
        self.assertRegex(place, r"^void not_in_mask<true>\(int\*, unsigned int\)\+0x[0-9a-f]+$")

    def test_repeats_are_folded_across_processes(self):
        twice = '"$0" past_end bug; "$0" past_end bug; "$0" one_byte bug'
        _, findings, _ = check("sh", "-c", twice, build("memory"))
        self.assertEqual([finding["count"] for finding in findings], [2, 1])

    def test_only_picks_the_checks(self):
        self.assertEqual(self.findings("races", "reverse", "--only", "memory,streams"), [])
        (race,) = self.findings("races", "reverse", "--only", "races")
        self.assertEqual(race["kind"], "shared-race")
        error = run(*CHECK, "--only", "race", "true", status=2).stderr
        self.assertIn("the checks are memory, uninitialised, races", error)

    def test_leaks_are_reported_on_request(self):
        _, findings, _ = check(build("memory"), "after_free", "mended", options=["--leaks"])
        self.assertEqual([(leak["kind"], leak["count"]) for leak in findings], [("leak", 1)])
        self.assertEqual(check(build("memory"), "double_free", "mended", options=["--leaks"])[0], 0)

    def test_suppressions_name_kernels(self):
        rules = self.write("rules", "\ufeff# known\r\nmemory: past_end\r\nraces: one_byte\r\n")
        self.assertEqual(self.findings("memory", "past_end", "--suppressions", rules), [])
        self.assertEqual(len(self.findings("memory", "one_byte", "--suppressions", rules)), 1)
        error = run(*CHECK, "--suppressions", self.write("bad", "\nrace: a"), "true", status=125)
        self.assertIn('line 2: "race" is no check', error.stderr)

    def test_sarif_names_files_from_the_current_folder(self):
        report, program = self.folder / "report.sarif", build("memory")
        run(
            *CHECK,
            "--format=sarif",
            "-o",
            report,
            program,
            "one_byte",
            "bug",
            status=FOUND,
            cwd=BUGS,
        )
        (only,) = json.loads(report.read_text())["runs"]
        (result,) = only["results"]
        self.assertIn(result["ruleId"], [rule["id"] for rule in only["tool"]["driver"]["rules"]])
        (line,) = marks("memory")["one_byte"][1]
        self.assertEqual(
            result["locations"][0]["physicalLocation"],
            {"artifactLocation": {"uri": "memory.cu"}, "region": {"startLine": line}},
        )

    def test_annotations_keep_a_files_name_whole(self):
        source = self.write(
            "100%, a:b.cu",
            "__global__ void k(char *p) { p[1] = 0; }\n"
            "int main() { char *p; cudaMalloc(&p, 1); k<<<1, 1>>>(p); cudaDeviceSynchronize(); }",
        )
        self.write("main.cu", f'#include "{source.name}"')
        nvcc(*HOPPER, "main.cu", cwd=self.folder)

        def report(form):
            run(*CHECK, "--format", form, "-o", form, "./a.out", status=FOUND, cwd=self.folder)
            return (self.folder / form).read_text()

        command, _verdict = report("github").splitlines()
        start = "::error file=100%25%2C a%3Ab.cu,line=1,title=out-of-bounds::out-of-bounds: "
        self.assertEqual(command[: len(start)], start)
        (issue,) = json.loads(report("gitlab"))
        self.assertEqual(issue["location"], {"path": source.name, "lines": {"begin": 1}})

    def test_without_findings_the_status_is_the_programs(self):
        self.assertEqual(run(*CHECK, "sh", "-c", "echo out; exit 3", status=3).stdout, "out\n")
        run(*CHECK, "sh", "-c", "kill -SEGV $$", status=-signal.SIGSEGV)
        run(*CHECK, self.folder / "missing", status=127)

    def test_a_program_that_is_ended_keeps_its_findings(self):
        hanging = '"$0" past_end bug; echo ready; exec sleep 100'
        with subprocess.Popen(
            [*CHECK, "sh", "-c", hanging, build("memory")],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as command:
            command.stdout.readline()
            command.terminate()
            self.assertIn("out-of-bounds: a write of 4 bytes", command.stderr.read())
            self.assertEqual(command.wait(), FOUND)

    def test_an_ordinary_fault_names_its_line(self):
        command = (BUILD / "ferrule", "run", "--gpu=soft", build("memory"), "null_pointer", "bug")
        (line,) = marks("memory")["null_pointer"][1]
        self.assertRegex(
            run(*command, status=1).stderr,
            r'in kernel "void null_pointer<true>\(int\*\)" on stream .*\n.*\n'
            rf"  from \S+/memory\.cu:{line}\n  address 0x0 is near no allocation\n",
        )

    def test_only_the_soft_gpu_checks(self):
        self.assertIn("drop --gpu", run(*CHECK, "--gpu=hardware", "true", status=125).stderr)
