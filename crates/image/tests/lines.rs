//! Source lines, against what NVIDIA's disassembler lists.

use std::path::{Path, PathBuf};
use std::process::Command;

use ferrule_image::Cubin;

const SOURCE: &str = "
#include <cooperative_groups.h>
__device__ __noinline__ int apart(int *p) { return p[3]; }
__device__ inline int inner(int *p) { return atomicAdd(p, 2); }
__device__ inline int outer(int *p) { return inner(p) * apart(p); }
extern \"C\" __global__ void first(int *p) { p[threadIdx.x] = outer(p + blockIdx.x); }
extern \"C\" __global__ void second(int *p) {
    cooperative_groups::this_grid().sync();
    *p = 1;
}";

fn tool(folder: &Path, line: &str) -> String {
    let home =
        PathBuf::from(std::env::var_os("CUDA_HOME").expect("CUDA_HOME names a CUDA toolkit"));
    let mut words = line.split_whitespace();
    let mut command = Command::new(home.join("bin").join(words.next().unwrap()));
    let output = command.args(words).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A file's last name, and a line.
type Place = (String, u32);

/// Each instruction's function, offset and places, the innermost first.
fn listed(listing: &str) -> Vec<(String, u64, Vec<Place>)> {
    let (mut all, mut function, mut places, mut is_fresh) = (Vec::new(), "", Vec::new(), false);
    for line in listing.lines().map(str::trim) {
        if let Some(name) = line.strip_prefix(".text.") {
            (function, places) = (name.trim_end_matches(':'), Vec::new());
        } else if let Some((file, rest)) =
            line.strip_prefix("//## File \"").and_then(|it| it.split_once("\", line "))
        {
            if !std::mem::replace(&mut is_fresh, true) {
                places.clear();
            }
            let number = rest.split(' ').next().unwrap().parse().unwrap();
            places.push((file.rsplit('/').next().unwrap().to_owned(), number));
        } else if let Some((offset, _)) = line.strip_prefix("/*").and_then(|it| it.split_once("*/"))
        {
            is_fresh = false;
            all.push((function.into(), u64::from_str_radix(offset, 16).unwrap(), places.clone()));
        }
    }
    all
}

#[test]
fn each_instruction_has_the_lines_that_nvdisasm_gives() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.cu"), SOURCE).unwrap();
    for flags in ["-arch=sm_75 -lineinfo", "-arch=sm_90 -lineinfo", "-arch=sm_90 -G"] {
        tool(folder.path(), &format!("nvcc {flags} -cubin k.cu -o k.cubin"));
        let cubin = Cubin::parse(std::fs::read(folder.path().join("k.cubin")).unwrap()).unwrap();
        let mut expected = listed(&tool(folder.path(), "nvdisasm -c -gi k.cubin"));
        expected.retain(|(function, ..)| ["first", "second"].contains(&&**function));
        assert!(expected.iter().any(|(.., places)| !places.is_empty()));
        for (function, offset, places) in expected {
            let code = cubin.symbol(cubin.find(function.as_bytes()).unwrap()).section.unwrap();
            let found = cubin.source_lines(code, offset).into_iter();
            let found =
                found.map(|it| (it.file.file_name().unwrap().to_str().unwrap().into(), it.line));
            assert_eq!(Vec::<Place>::from_iter(found), places, "{flags}: {function}+{offset:#x}");
        }
    }
}
