//! `ferrule run` and `ferrule trace` as a user sees them, around libraries that only say who they are.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

/// Prints the `who()` of the library that each way of asking for a driver finds.
const CLIENT: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
static const char *who(const char *name, int flags) {
    void *library = dlopen(name, RTLD_NOW | flags);
    return library ? ((const char *(*)(void))dlsym(library, "who"))() : "none";
}
int main(void) {
    printf("%s ", who("libcuda.so.1", 0));
    printf("%s ", who("libcuda.so", 0));
    printf("%s ", who("libsoftgpu.so", RTLD_NOLOAD));
    printf("%s ", who("libnvidia-ml.so.1", 0));
    printf("%s", who("libnvidia-ptxjitcompiler.so.1", 0));
}"#;

/// Runs a tool that makes files. Making executables in a child keeps other test threads from
/// inheriting them open for writing, which would make them impossible to run.
fn make(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

fn compile(source: &str, output: &Path, flags: &[&str]) {
    fs::create_dir_all(output.parent().unwrap()).unwrap();
    let file = output.with_extension("c");
    fs::write(&file, source).unwrap();
    make(Command::new("cc").arg(file).arg("-o").arg(output).args(flags).arg("-ldl"));
}

fn library(path: &Path, soname: &str, who: &str) {
    let source = format!("const char *who(void) {{ return \"{who}\"; }}");
    compile(&source, path, &["-shared", "-fPIC", &format!("-Wl,-soname,{soname}")]);
}

/// A build tree, a client, and another vendor's driver first on the search path.
struct Machine {
    root: TempDir,
    build: PathBuf,
    vendor: PathBuf,
}

impl Machine {
    fn new() -> Self {
        Self::in_folder("plain")
    }

    fn in_folder(name: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let base = root.path().canonicalize().unwrap().join(name);
        let (build, vendor) = (base.join("target/release"), base.join("vendor"));
        library(&build.join("libcuda.so"), "libcuda.so.1", "ferrule");
        library(&build.join("libcupti.so"), "libcupti.so.13", "profiler");
        library(&build.join("libsoftgpu.so"), "libsoftgpu.so", "model");
        library(&vendor.join("libcuda.so.1"), "libcuda.so.1", "vendor");
        library(
            &vendor.join("libnvidia-ptxjitcompiler.so.1"),
            "libnvidia-ptxjitcompiler.so.1",
            "jit",
        );
        library(&root.path().join("system/libcuda.so"), "libcuda.so.1", "system");
        library(&root.path().join("system/libnvidia-ml.so.1"), "libnvidia-ml.so.1", "system");
        compile(CLIENT, &root.path().join("client"), &[]);
        make(Command::new("cp").arg(env!("CARGO_BIN_EXE_ferrule")).arg(&build));
        Self { root, build, vendor }
    }

    fn ferrule(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.build.join("ferrule"));
        command.args(arguments).current_dir(&self.root).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("TMPDIR", self.root.path());
        command.env("LD_LIBRARY_PATH", self.root.path().join("system")).env("FERRULE_GPU", "soft");
        command
    }

    fn run(&self, arguments: &[&str]) -> Output {
        self.ferrule(arguments).output().unwrap()
    }

    fn vendor(&self) -> &str {
        self.vendor.to_str().unwrap()
    }
}

fn stdout(output: &Output) -> &str {
    assert!(output.status.success(), "{output:?}");
    str::from_utf8(&output.stdout).unwrap().trim_end()
}

/// The one line with which the command refused to go on.
fn refusal(output: &Output) -> &str {
    let message = str::from_utf8(&output.stderr).unwrap();
    assert_eq!((output.status.code(), message.lines().count()), (Some(125), 1), "{output:?}");
    message
}

#[test]
fn both_names_reach_the_chosen_driver_wherever_it_lies() {
    for folder in ["plain", "a space, a: colon; $ORIGIN é"] {
        let machine = Machine::in_folder(folder);
        let ours = machine.run(&["run", "--", "./client"]);
        assert!(stdout(&ours).starts_with("ferrule ferrule model model"), "{ours:?}");
        assert!(ours.stderr.is_empty());
        for driver in [machine.vendor().to_owned(), format!("{}/libcuda.so.1", machine.vendor())] {
            let theirs = machine.run(&["run", "--driver", &driver, "--", "./client"]);
            assert_eq!(stdout(&theirs), "vendor vendor model model jit");
        }
        let linkable = r#"test -f "$TRITON_LIBCUDA_PATH/libcuda.so.1""#;
        assert!(machine.run(&["run", "sh", "-c", linkable]).status.success());
    }
}

#[test]
fn an_inner_run_replaces_an_outer_one_and_keeps_other_preloads() {
    let machine = Machine::new();
    let inner = machine.build.join("ferrule");
    let nested = ["run", "--driver", machine.vendor(), inner.to_str().unwrap(), "run", "./client"];
    assert!(stdout(&machine.run(&nested)).starts_with("ferrule ferrule none"));
    let mut preloaded = machine.ferrule(&["run", "printenv", "LD_PRELOAD"]);
    assert!(
        stdout(&preloaded.env("LD_PRELOAD", "libm.so.6").output().unwrap())
            .starts_with("libm.so.6:")
    );
}

#[test]
fn hardware_keeps_nvidias_nvml_even_inside_a_run_on_the_soft_gpu() {
    let machine = Machine::new();
    let inner = machine.build.join("ferrule");
    for outer in [&[][..], &["run", inner.to_str().unwrap()]] {
        let run = |program: &[&str]| {
            machine.run(&[outer, &["run", "--gpu", "hardware"], program].concat())
        };
        assert!(stdout(&run(&["./client"])).starts_with("ferrule ferrule none system"));
        assert_eq!(stdout(&run(&["printenv", "PATH"])), "/usr/bin:/bin");
    }
}

#[test]
fn status_signals_and_arguments_are_the_programs() {
    let machine = Machine::new();
    assert_eq!(machine.run(&["run", "--", "sh", "-c", "exit 42"]).status.code(), Some(42));
    assert_eq!(
        machine.run(&["run", "sh", "-c", "kill -PIPE $$"]).status.signal(),
        Some(libc::SIGPIPE)
    );
    let echoed = machine.run(&["run", "echo", "--gpu", "--", "$(x)", "--help"]);
    assert_eq!(stdout(&echoed), "--gpu -- $(x) --help");
    assert_eq!(machine.run(&["run", "--", "./absent"]).status.code(), Some(127));
    assert_eq!(machine.run(&["run", "--", "./client.c"]).status.code(), Some(126));
}

#[test]
fn an_ignored_sigpipe_stays_ignored() {
    let machine = Machine::new();
    let ferrule = machine.build.join("ferrule");
    let script = r#"trap '' PIPE; exec "$0" run --gpu soft sh -c 'kill -PIPE $$; echo alive'"#;
    assert_eq!(
        stdout(&Command::new("sh").args(["-c", script]).arg(ferrule).output().unwrap()),
        "alive"
    );
}

#[test]
fn a_missing_tmpdir_is_no_obstacle() {
    let machine = Machine::new();
    let mut command = machine.ferrule(&["run", "printenv", "TRITON_LIBCUDA_PATH"]);
    let output = command.env("TMPDIR", machine.root.path().join("absent")).output().unwrap();
    assert!(stdout(&output).starts_with("/tmp/ferrule-"));
    fs::remove_dir_all(stdout(&output)).unwrap();
}

#[test]
fn the_option_beats_the_variable_which_beats_auto() {
    let machine = Machine::new();
    let show = ["printenv", "FERRULE_GPU"];
    assert_eq!(stdout(&machine.ferrule(&["run"]).args(show).output().unwrap()), "soft");
    assert_eq!(
        stdout(&machine.ferrule(&["run", "--gpu", "hardware"]).args(show).output().unwrap()),
        "hardware"
    );

    let auto = machine.ferrule(&["run"]).args(show).env_remove("FERRULE_GPU").output().unwrap();
    let notices =
        str::from_utf8(&auto.stderr).unwrap().lines().filter(|line| line.contains("soft GPU"));
    assert_eq!(notices.count(), usize::from(stdout(&auto) == "soft"));

    let wrong = machine.ferrule(&["run", "true"]).env("FERRULE_GPU", "sfot").output().unwrap();
    assert!(refusal(&wrong).contains("\"sfot\"; set it to auto, hardware or soft"));
}

#[test]
fn the_fetched_toolkit_is_offered_only_when_none_is_named() {
    let machine = Machine::new();
    let fetched = machine.build.ancestors().nth(2).unwrap().join(".deps/cuda");
    fs::create_dir_all(fetched.join("bin")).unwrap();
    fs::write(fetched.join("bin/ptxas"), "").unwrap();
    let mut command = machine.ferrule(&["run", "/usr/bin/printenv", "CUDA_HOME"]);
    assert_eq!(Path::new(stdout(&command.env("PATH", "/nowhere").output().unwrap())), fetched);
    assert_eq!(stdout(&command.env("CUDA_HOME", "/mine").output().unwrap()), "/mine");
}

#[test]
fn trace_names_its_file_to_whoever_can_write_it() {
    let machine = Machine::new();
    let file = machine.root.path().canonicalize().unwrap().join("my trace");
    let no_events = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n]}\n";
    for (options, variable, contents) in [
        (&[][..], "FERRULE_TRACE", no_events),
        (&["--pushbuffer"], "FERRULE_PUSHBUFFER", ""),
        (&["--pushbuffer", "--driver", machine.vendor()], "SOFTGPU_TRACE", ""),
    ] {
        fs::write(&file, "stale").unwrap();
        let mut command = machine.ferrule(&["trace", "-o", "my trace"]);
        let output = command.args(options).args(["--", "printenv", variable]).output().unwrap();
        assert_eq!(Path::new(stdout(&output)), file);
        assert_eq!(fs::read_to_string(&file).unwrap(), contents);
    }
}

#[test]
fn mistakes_are_named_before_the_program_runs() {
    let machine = Machine::new();
    let vendor = machine.vendor();
    for (arguments, message) in [
        (&["run", "--driver", "absent"][..], "cannot find \"absent\""),
        (&["run", "--driver", "client.c"], "is not a shared library"),
        (&["trace", "-o", "absent/trace"], "cannot write \"absent/trace\""),
        (&["trace", "--driver", vendor], "only Ferrule writes a timeline"),
        (&["trace", "--pushbuffer", "--gpu", "hardware", "--driver", vendor], "--gpu soft"),
    ] {
        let output = machine.ferrule(arguments).args(["--", "true"]).output().unwrap();
        assert!(refusal(&output).contains(message), "{output:?}");
    }
    fs::remove_file(machine.build.join("libsoftgpu.so")).unwrap();
    assert!(refusal(&machine.run(&["run", "true"])).contains("cargo build --release --workspace"));
}

#[test]
fn nvidias_tools_are_refused_unless_its_driver_is_chosen() {
    let machine = Machine::new();
    for (tool, ours) in [
        ("compute-sanitizer", "ferrule check"),
        ("cuda-gdb", "ferrule check"),
        ("nsys", "ferrule trace"),
        ("ncu", "ferrule trace"),
    ] {
        let path = format!("./{tool}");
        make(Command::new("cp").args(["client", tool]).current_dir(&machine.root));
        assert!(refusal(&machine.run(&["run", &path, "./client"])).contains(ours));
        let theirs = machine.run(&["run", "--driver", machine.vendor(), &path]);
        assert!(stdout(&theirs).starts_with("vendor"));
    }
}
