"""`ferrule trace` writes a timeline, and lists the command stream."""

import json
import shutil
from collections import Counter

from harness import project
from harness.abi import catalog
from tests.support import BUILD, InFolder, run

TRACE = [BUILD / "ferrule", "trace", "--gpu", "soft"]
SQUARE = "square(int*)"
NAME = b"a_kernel_with_a_plain_name"
AWKWARD = b'"},{"x\\n\n\t\x1b</script>\xff'.ljust(len(NAME), b"_")
LOADER = r"""
#include <cuda.h>
int main(int argc, char **argv) {
    CUcontext context; CUmodule module; CUfunction kernel;
    return cuInit(0) || cuCtxCreate(&context, 0, 0, 0) || cuModuleLoad(&module, argv[1])
        || cuModuleEnumerateFunctions(&kernel, 1, module)
        || cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0) || cuCtxSynchronize();
}
"""
PROGRAM = """
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>
static void tick(int number) {}
int main(void) {
    CUcontext context; CUdeviceptr memory;
    if (cuInit(0) || cuCtxCreate(&context, 0, 0, 0) || cuMemAlloc(&memory, 64)) return 1;
    %s
}
"""
FILLS = "for (int i = 0; i < 500; i++) cuMemsetD8(memory, i, 64); cuCtxSynchronize();"
RANGES = r"""
    nvtxDomainHandle_t library = nvtxDomainCreateA("library");
    nvtxEventAttributes_t event = {NVTX_VERSION, sizeof event, .payload.iValue = -5,
        .payloadType = NVTX_PAYLOAD_TYPE_INT32, .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
        .message.registered = nvtxDomainRegisterStringA(library, "inner")};
    nvtxRangeId_t range = nvtxRangeStartW(L"\u00e9poque");
    printf("%d", nvtxRangePushA("a \"step\""));
    printf(" %d", nvtxDomainRangePushEx(library, &event));
    cuMemsetD8(memory, 0, 64);
    printf(" %d", nvtxRangePop());
    printf(" %d", nvtxRangePop());
    printf(" %d", nvtxDomainRangePop(library));
    nvtxMarkA("mark");
    nvtxRangeEnd(range);
"""
FORKS = """
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
    nvtxMarkA("mark");
    int is_parent = fork();
    for (int i = 0; i < %d; i++) nvtxMarkA("mark");
    return is_parent ? wait(0) < 0 : cuInit(0);
}
"""


def encloses(span, point):
    same_track = (span["pid"], span["tid"]) == (point["pid"], point["tid"])
    return same_track and span["ts"] <= point["ts"] <= span["ts"] + span["dur"]


class Trace(InFolder):
    def setUp(self):
        super().setUp()
        [test] = catalog.select(catalog.everything(), ["pipeline_example"])
        self.pipeline, self.expected = test.program.build(BUILD), test.expected.read_text()

    def record(self, *command, status=0):
        file = self.folder / "my trace.json"
        done = run(*TRACE, "-o", file, "--", *command, status=status)
        return done.stdout, json.loads(file.read_text())["traceEvents"]

    def test_calls_work_and_waits_appear(self):
        output, events = self.record(self.pipeline)
        self.assertEqual(output, self.expected)
        spans = [event for event in events if event["ph"] == "X"]
        names = [span["name"] for span in spans]
        counts = [names.count(name) for name in ("cuLaunchKernel", SQUARE, "host function")]
        self.assertEqual(counts, [3, 3, 1])
        sizes = [span["args"]["bytes"] for span in spans if span["name"] == "copy"]
        self.assertEqual(sizes.count(4 << 20), 6)

        # The GPU's clock has been set to the CPU's: all work lies between these two calls.
        [signal], [wait] = (
            [span for span in spans if span["name"].startswith(name)]
            for name in ("ferruleUserEventSignal", "cuCtxSynchronize")
        )
        for kernel in (span for span in spans if span["cat"] == "kernel"):
            self.assertEqual(kernel["args"], {"symbol": "_Z6squarePi"})
            self.assertTrue(signal["ts"] < kernel["ts"] < wait["ts"] + wait["dur"])

        ends = {}
        for point in (event for event in events if event["ph"] in "sf"):
            span = max((span for span in spans if encloses(span, point)), key=lambda s: s["ts"])
            ends.setdefault(point["id"], {})[point["ph"]] = span
        self.assertEqual(
            Counter((end["s"]["name"], end["f"]["name"]) for end in ends.values()),
            {("ferruleUserEventSignal", "copy"): 1, ("copy", SQUARE): 3, (SQUARE, "copy"): 3},
        )
        for end in ends.values():
            if end["s"]["cat"] != "api":
                self.assertLess(end["s"]["ts"] + end["s"]["dur"], end["f"]["ts"] + 0.01)

    def test_a_summary_counts_kernels_and_calls_and_keeps_the_status(self):
        twice = '"$0"; "$0"; exit 3'
        done = run(*TRACE, "--summary", "--", "sh", "-c", twice, self.pipeline, status=3)
        self.assertEqual(done.stdout, self.expected * 2)
        rows = (row.split(maxsplit=5) for row in done.stderr.splitlines() if "%" in row)
        counts = {name: int(count) for _, _, count, _, _, name in rows}
        self.assertEqual((counts[SQUARE], counts["cuLaunchKernel"]), (6, 6))

    def test_processes_share_the_file(self):
        _, events = self.record("sh", "-c", '"$0" & "$0"; wait', self.pipeline)
        kernels = [event["pid"] for event in events if event.get("cat") == "kernel"]
        self.assertEqual((len(kernels), len(set(kernels))), (6, 2))

    def record_kernel(self, body, name, status=0):
        """The kernels in the trace of a program that launches one."""
        source = self.write("kernel.cu", f'extern "C" __global__ void {NAME.decode()}() {body}')
        cubin, loader, toolkit = self.folder / "k.cubin", self.folder / "loader", project.toolkit()
        run(toolkit / "bin/nvcc", "-cubin", "-arch=sm_90", source, "-o", cubin)
        cubin.write_bytes(cubin.read_bytes().replace(NAME, name))
        flags = [f"-I{toolkit}/include", f"-L{BUILD}", "-lcuda"]
        run("cc", self.write("loader.c", LOADER), *flags, "-o", loader)
        _, events = self.record(loader, cubin, status=status)
        return [(event["ph"], event["name"]) for event in events if event.get("cat") == "kernel"]

    def test_a_kernel_name_stays_text(self):
        kernels = self.record_kernel("{}", AWKWARD)
        self.assertEqual(kernels, [("X", AWKWARD.decode(errors="replace"))])

    def test_a_kernel_that_faults_begins_and_never_ends(self):
        kernels = self.record_kernel("{ *(volatile int *)8 = 1; }", NAME, status=1)
        self.assertEqual(kernels, [("B", NAME.decode())])

    def build(self, name, body, program=PROGRAM):
        source = self.write(f"{name}.c", program % body)
        includes = [f"-I{project.toolkit()}/include", f"-I{project.profiler_headers()}"]
        run("cc", source, *includes, f"-L{BUILD}", "-lcuda", "-o", self.folder / name)
        return self.folder / name

    def test_nvtx_ranges_enclose_their_calls(self):
        output, events = self.record(self.build("ranges", RANGES))
        self.assertEqual(output, "0 0 0 -1 0")
        own = [it for it in events if "nvtx" in it.get("cat", "") or it["name"] == "cuMemsetD8_v2"]
        self.assertEqual(
            [(it["ph"], it["cat"], it["name"]) for it in sorted(own, key=lambda it: it["ts"])],
            [
                ("b", "nvtx", "\u00e9poque"),
                ("B", "nvtx", 'a "step"'),
                ("b", "nvtx: library", "inner"),
                ("X", "api", "cuMemsetD8_v2"),
                ("E", "nvtx", 'a "step"'),
                ("e", "nvtx: library", "inner"),
                ("i", "nvtx", "mark"),
                ("e", "nvtx", "\u00e9poque"),
            ],
        )
        self.assertEqual((own[2]["args"], own[2]["id2"]), ({"payload": -5}, own[5]["id2"]))

    def test_a_fork_after_nvtx_loses_nothing(self):
        _, events = self.record(self.build("forks", 500, FORKS))
        names = Counter(event["name"] for event in events)
        self.assertEqual((names["mark"], names["cuInit"]), (1001, 1))

    def test_a_tool_that_cannot_attach_gets_one_line(self):
        command = [BUILD / "ferrule", "run", "--gpu", "soft", "--", self.build("plain", "")]
        [line] = run(*command, env={"NSYS_PROFILING_SESSION_ID": "1"}).stderr.splitlines()
        self.assertRegex(line, "Nsight Systems .* `ferrule trace`")
        shutil.copy("/bin/sh", self.folder / "cuda-gdb")
        [line] = run(
            self.folder / "cuda-gdb", "-c", '"$@"; true', "-", *command
        ).stderr.splitlines()
        self.assertRegex(line, "cuda-gdb .* `ferrule check`")

    def test_a_program_without_cuda_leaves_an_empty_timeline(self):
        self.assertEqual(self.record("true")[1], [])

    def test_nothing_is_lost_however_the_program_ends(self):
        for ending, status in (("_exit(0);", 0), ("signal(SIGINT, SIG_DFL); raise(SIGINT);", -2)):
            _, events = self.record(self.build("ends", f"{FILLS} {ending}"), status=status)
            calls = sum(event["name"] == "cuMemsetD8_v2" for event in events)
            fills = sum(event.get("cat") == "copy" for event in events)
            self.assertEqual((calls, fills), (500, 500))

    def test_processes_with_timers_lose_nothing(self):
        timer = "sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, 0); ualarm(200, 200);"
        program = self.build("timed", timer + FILLS)
        _, events = self.record("sh", "-c", '"$0" & "$0" & "$0"; wait', program)
        self.assertEqual(sum(event["name"] == "cuMemsetD8_v2" for event in events), 1500)

    def test_a_file_that_cannot_grow_stays_valid(self):
        limit = "signal(SIGXFSZ, SIG_IGN); setrlimit(RLIMIT_FSIZE, &(struct rlimit){9000, 9000});"
        _, events = self.record(self.build("full", limit + FILLS))
        self.assertTrue(0 < sum(event["name"] == "cuMemsetD8_v2" for event in events) < 500)

    def test_the_command_stream_shares_a_file_with_stderr(self):
        program = self.build(
            "talks", 'fputs("first\\n", stderr);' + FILLS + 'fputs("last\\n", stderr);'
        )
        log = self.folder / "log"
        run("sh", "-c", '"$@" 2>"$0"', log, *TRACE, "--pushbuffer", "--", program)
        lines = log.read_text().splitlines()
        self.assertLess(0, lines.index("first"))
        self.assertLess(lines.index("first") + 500, lines.index("last"))

    def test_the_command_stream_is_listed_by_name(self):
        listing = run(*TRACE, "--pushbuffer", "--", self.pipeline).stderr
        for name in ("REGISTER_CHANNEL", "SEND_SIGNALING_PCAS2_B", "GRID_WIDTH=1000", "LAUNCH_DMA"):
            self.assertIn(name, listing)
