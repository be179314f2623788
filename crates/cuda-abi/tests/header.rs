//! Compares this crate with the `cuda.h` of `scripts/fetch-headers api`. A C++ program prints what the
//! header says of each name. This needs `CUDA_HOME` and `c++`.

#![allow(non_camel_case_types, non_snake_case)]

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use cuda_abi::layout::{ANONYMOUS, CType, Layout};
use cuda_abi::{CONSTANTS, Error, LAYOUTS, device_attribute, functions};

/// The internal macro makes the header declare every version of each function.
const PROLOGUE: &str = r#"
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <cudaProfiler.h>
#include <cstddef>
#include <cstdio>
#include <type_traits>
using namespace std;

template <class T, class = void> constexpr size_t size_or_0 = 0;
template <class T> constexpr size_t size_or_0<T, enable_if_t<(sizeof(T) > 1)>> = sizeof(T);
template <class T> constexpr size_t pointee_bytes = is_pointer_v<T> ? size_or_0<remove_pointer_t<T>> : 0;
template <class T, class E = remove_all_extents_t<T>>
constexpr int class_of = is_floating_point_v<E> ? 1 : is_scalar_v<E> ? 0 : 2;

template <class T> void show() { printf(" %d/%zu/%zu", class_of<T>, sizeof(T), pointee_bytes<T>); }
template <class... T> void show_parameters(CUresult (**)(T...)) { (show<T>(), ...); }
void show_number(long long value) { printf(" %lld", value); }
"#;

/// A statement that prints a fact from the header, and what this crate expects it to print.
struct Check {
    subject: String,
    statement: String,
    expected: String,
}

/// As `show` prints a type: its class, its size and its pointee's.
fn shown(layout: &Layout) -> String {
    format!(" {}/{}/{}", layout.class as u8, layout.bytes, layout.pointee_bytes)
}

fn constant(name: &str, value: i64) -> Check {
    let statement = format!("show_number((long long){name});");
    Check { subject: name.into(), statement, expected: format!(" {value}") }
}

fn signature(name: &str, parameters: &[Layout]) -> Check {
    let statement = format!("show_parameters((decltype(&{name}) *)0);");
    Check { subject: name.into(), statement, expected: parameters.iter().map(shown).collect() }
}

fn type_checks(name: &str, layout: &Layout) -> Vec<Check> {
    let mut checks = vec![Check {
        subject: name.into(),
        statement: format!("show_number(alignof({name})); show<{name}>();"),
        expected: format!(" {}{}", layout.alignment, shown(layout)),
    }];
    add_fields(name, "", 0, layout, &mut checks);
    checks
}

/// Adds the fields of a part of the type `name`, which lies at `base`, and their own fields.
fn add_fields(name: &str, prefix: &str, base: usize, part: &Layout, checks: &mut Vec<Check>) {
    for field in part.fields {
        let offset = base + field.offset;
        if field.name == ANONYMOUS {
            add_fields(name, prefix, offset, &field.layout, checks);
            continue;
        }
        let path = format!("{prefix}{}", field.name.trim_start_matches("r#"));
        checks.push(Check {
            subject: format!("{name}.{path}"),
            statement: format!(
                "show_number(offsetof({name}, {path})); show<decltype({name}::{path})>();"
            ),
            expected: format!(" {offset}{}", shown(&field.layout)),
        });
        add_fields(name, &format!("{path}."), offset, &field.layout, checks);
    }
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The checks that fail, each with what the header says.
fn mismatches(checks: &[Check]) -> Vec<String> {
    let toolkit = env::var_os("CUDA_HOME").expect("set CUDA_HOME, as scripts/test does");
    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("header.cpp"), folder.path().join("header"));
    let mut text = format!("{PROLOGUE}int main() {{\n");
    checks.iter().for_each(|check| writeln!(text, "{} puts(\"\");", check.statement).unwrap());
    fs::write(&source, text + "}\n").unwrap();
    let include = Path::new(&toolkit).join("include");
    let mut compiler = Command::new("c++");
    let fetch = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/fetch-headers");
    compiler.args(["-std=c++17", "-w", "-I", run(Command::new(fetch).arg("api")).trim_end(), "-I"]);
    run(compiler.arg(include).arg(source).arg("-o").arg(&program));

    let printed = run(&mut Command::new(program));
    assert_eq!(printed.lines().count(), checks.len());
    let wrong = checks.iter().zip(printed.lines()).filter(|(check, line)| check.expected != *line);
    wrong
        .map(|(own, line)| format!("{}:{}, but cuda.h has{line}", own.subject, own.expected))
        .collect()
}

#[test]
fn everything_is_as_in_the_header() {
    // The other types have no name in C, and are checked as fields.
    let named = LAYOUTS.iter().filter(|(name, _)| name.starts_with("CU"));
    let mut checks: Vec<_> = named.flat_map(|(name, layout)| type_checks(name, layout)).collect();
    checks.extend(CONSTANTS.iter().map(|&(name, value)| constant(name, value)));
    for &(name, value) in device_attribute::CONSTANTS {
        checks.push(constant(&format!("CU_DEVICE_ATTRIBUTE_{name}"), value));
    }
    checks.extend(Error::ALL.iter().map(|&error| constant(&error.to_string(), error as i64)));
    checks.extend(functions::ALL.iter().map(|(name, parameters)| signature(name, parameters)));
    assert_eq!(mismatches(&checks), [""; 0]);
}

#[test]
fn mistakes_are_found() {
    cuda_abi::c_types! {
        struct CUmemLocation { id: i32, r#type: u32, }
        struct CUextent3D { width: u64, height: u64, depth: u32, }
    }
    let mut checks: Vec<_> =
        LAYOUTS.iter().flat_map(|(name, own)| type_checks(name, own)).collect();
    checks.extend([
        constant("CU_MEMORYTYPE_HOST", 2),
        signature("cuInit", &[]),
        signature("cuMemFree_v2", &[u32::LAYOUT]),
        signature("cuMemAlloc_v2", &[<*mut u32>::LAYOUT, usize::LAYOUT]),
        signature("cuParamSetf", &[u64::LAYOUT, i32::LAYOUT, u32::LAYOUT]),
    ]);
    let expected = [
        "CUmemLocation.id: 0 0/4/0, but cuda.h has 4 0/4/0",
        "CUmemLocation.type: 4 0/4/0, but cuda.h has 0 0/4/0",
        "CUextent3D.depth: 16 0/4/0, but cuda.h has 16 0/8/0",
        "CU_MEMORYTYPE_HOST: 2, but cuda.h has 1",
        "cuInit:, but cuda.h has 0/4/0",
        "cuMemFree_v2: 0/4/0, but cuda.h has 0/8/0",
        "cuMemAlloc_v2: 0/8/4 0/8/0, but cuda.h has 0/8/8 0/8/0",
        "cuParamSetf: 0/8/0 0/4/0 0/4/0, but cuda.h has 0/8/0 0/4/0 1/4/0",
    ];
    assert_eq!(mismatches(&checks), expected);
}
