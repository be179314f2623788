"""Sanitizers, valgrind and gdb report a program's own mistakes, and nothing of Ferrule's."""

from harness import project
from tests.support import BUILD, ROOT, InFolder, needs, run

ON_FERRULE = (BUILD / "ferrule", "run", "--gpu", "soft", "--")
OUTPUT = "kernel 17\n"


class Watched(InFolder):
    def build(self, *flags):
        app, source = self.folder / "app", ROOT / "scripts/tests/watched.cu"
        run(project.toolkit() / "bin/nvcc", "-arch=sm_90", "-g", *flags, source, "-o", app)
        return app

    def assert_finds_only(self, command, mistake, report, status):
        done = run(*ON_FERRULE, *command)
        self.assertEqual((done.stdout, done.stderr), (OUTPUT, ""))
        self.assertIn(report, run(*ON_FERRULE, *command, mistake, status=status).stderr)

    def test_address_sanitizer(self):
        for linking in ([], ["-Xcompiler=-static-libasan"]):
            app = self.build("-Xcompiler=-fsanitize=address,-fsanitize=undefined", *linking)
            self.assert_finds_only([app], "overflow", "heap-buffer-overflow", 1)

    def test_thread_sanitizer(self):
        for linking in ([], ["-Xcompiler=-static-libtsan,-rdynamic"]):
            app = self.build("-Xcompiler=-fsanitize=thread", *linking)
            self.assert_finds_only([app], "race", "data race", 66)

    @needs("valgrind")
    def test_valgrind(self):
        command = ["valgrind", "-q", "--leak-check=full", "--error-exitcode=9", self.build()]
        self.assert_finds_only(command, "overflow", "Invalid write of size 1", 9)

    @needs("gdb")
    def test_gdb(self):
        steps = ["break work", "run", "backtrace", "delete", "continue"]
        done = run(*ON_FERRULE, "gdb", "-batch", *(f"-ex={step}" for step in steps), self.build())
        self.assertRegex(done.stdout, rf"(?s)#0 +work .*{OUTPUT}.*exited normally")
