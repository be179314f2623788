"""A long launch shows its progress on a terminal, and nothing in a pipe."""

import os
import pty
import signal
import subprocess

from harness import project
from tests.support import BUILD, InFolder, run

# The last quarter of its blocks waits until the program has read a line.
SLOW = """
#include <cstdio>
__global__ void dawdle(volatile int *gate) { while (blockIdx.x >= 6 && !*gate) {} }
int main() {
    int *gate;
    cudaMallocHost(&gate, sizeof *gate);
    *gate = 0;
    dawdle<<<8, 32>>>(gate);
    puts("launched");
    fflush(stdout);
    *gate = getchar();
    printf("%s", cudaGetErrorString(cudaDeviceSynchronize()));
}
"""


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        seen += os.read(terminal, 4096)
    return seen


class Progress(InFolder):
    def test_only_a_terminal_sees_it(self):
        app, source = self.folder / "app", self.write("app.cu", SLOW)
        run(project.toolkit() / "bin/nvcc", "-arch=sm_90", source, "-o", app)
        command = ["env", "TERM=xterm", BUILD / "ferrule", "run", "--gpu", "soft", "--", app]
        pipe = subprocess.PIPE
        signal.alarm(120)
        self.addCleanup(signal.alarm, 0)

        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as piped:
            self.assertEqual(piped.stdout.readline(), b"launched\n")
            child, terminal = pty.fork()
            if child == 0:
                os.execvp(command[0], command)
            self.addCleanup(os.close, terminal)
            shown = read_until(terminal, b"\x1b8")
            self.assertRegex(shown, rb"softgpu: \d+ s, 75% of 8 blocks: .*dawdle")
            os.write(terminal, b"\n")
            self.assertIn(b"\x1b[Jno error", read_until(terminal, b"no error"))
            self.assertEqual(os.waitpid(child, 0)[1], 0)
            self.assertEqual(piped.communicate(b"\n"), (b"no error", b""))
