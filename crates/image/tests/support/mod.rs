//! Images built from `kernels.cu` by the toolkit in `CUDA_HOME`, once for all tests.

pub mod exercise;

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

pub struct Samples {
    pub ptx: Vec<u8>,
    pub whole: Vec<u8>,
    pub unlinked: Vec<u8>,
    pub linked: Vec<u8>,
    /// `whole` with `ptx`: stored plain, with LZ4 and with zstd.
    pub fatbins: [Vec<u8>; 3],
    /// Machine code for an older GPU, and nothing else.
    pub old_fatbin: Vec<u8>,
}

pub static SAMPLES: LazyLock<Samples> = LazyLock::new(|| {
    let home = std::env::var_os("CUDA_HOME").expect("CUDA_HOME names a CUDA toolkit");
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.cu"), include_str!("kernels.cu")).unwrap();
    std::fs::write(folder.path().join("old.ptx"), ".version 8.0 .target sm_80 .address_size 64")
        .unwrap();
    let make = |file: &str, line: &str| {
        let mut words = line.split(' ').map(|word| word.replace("OUT", file));
        let mut command = Command::new(Path::new(&home).join("bin").join(words.next().unwrap()));
        let output = command.args(words).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        std::fs::read(folder.path().join(file)).unwrap()
    };
    let fatbin = |mode| {
        let images = "--image3=kind=ptx,sm=90,file=k.ptx --image3=kind=elf,sm=90,file=whole.cubin";
        make("k.fatbin", &format!("fatbinary --create=OUT -64 {mode} {images}"))
    };
    make("old.cubin", "ptxas -arch=sm_80 old.ptx -o OUT");
    Samples {
        ptx: make("k.ptx", "nvcc -arch=sm_90 -rdc=true -ptx k.cu -o OUT"),
        whole: make("whole.cubin", "ptxas -arch=sm_90 k.ptx -o OUT"),
        unlinked: make("unlinked.cubin", "ptxas -arch=sm_90 -c k.ptx -o OUT"),
        linked: make("linked.cubin", "nvlink -arch=sm_90 unlinked.cubin -o OUT"),
        fatbins: [
            "--compress-mode=none",
            "--compress-all --compress-mode=speed",
            "--compress-all --compress-mode=size",
        ]
        .map(fatbin),
        old_fatbin: make(
            "old.fatbin",
            "fatbinary --create=OUT -64 --image3=kind=elf,sm=80,file=old.cubin",
        ),
    }
});
