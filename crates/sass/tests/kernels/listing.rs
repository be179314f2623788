//! Compares the decoder with a listing from `nvdisasm -hex --binary` or `cuobjdump -sass`.

use std::collections::BTreeSet;

use sass::Operand;

/// One instruction of a listing.
pub struct Line<'a> {
    pc: u64,
    text: &'a str,
    encoding: u128,
}

/// The 64 bits in the comment that ends a line.
fn encoding_half(line: &str) -> Option<u128> {
    u128::from_str_radix(line.rsplit_once("/* 0x")?.1.strip_suffix(" */")?, 16).ok()
}

pub fn parse(listing: &str) -> Vec<Line<'_>> {
    let lines = listing.lines().map(str::trim);
    let pairs = lines.clone().zip(lines.skip(1));
    pairs
        .filter_map(|(first, second)| {
            let (pc, rest) = first.strip_prefix("/*")?.split_once("*/")?;
            Some(Line {
                pc: u64::from_str_radix(pc, 16).ok()?,
                text: rest.split_once(';')?.0.trim(),
                encoding: encoding_half(second)? << 64 | encoding_half(first)?,
            })
        })
        .collect()
}

fn operand(word: &str) -> Option<Operand> {
    let (inverted, word) = word.strip_prefix('!').map_or((false, word), |word| (true, word));
    let (file, number) = word.split_at(word.find(|c: char| c.is_ascii_digit())?);
    let number = number.parse().ok()?;
    match file {
        "R" => Some(Operand::Register(number)),
        "UR" => Some(Operand::UniformRegister(number)),
        "P" => Some(Operand::Predicate(number, inverted)),
        "UP" => Some(Operand::UniformPredicate(number, inverted)),
        _ => None,
    }
}

impl Line<'_> {
    /// The mnemonic with its modifiers.
    pub fn mnemonic(&self) -> &str {
        self.text.split(' ').find(|word| !word.starts_with('@')).unwrap_or_default()
    }

    /// Says so if the decoder refuses the instruction, or finds another name, registers, predicates
    /// or branch target in it.
    pub fn disagreement(&self) -> Option<String> {
        let ours = sass::describe(self.encoding, self.pc);
        let words = self.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '!');
        let listed: BTreeSet<_> = words.filter_map(operand).collect();
        let (targets, named): (BTreeSet<_>, BTreeSet<_>) =
            ours.operands.iter().partition(|operand| matches!(operand, Operand::Target(_)));
        let agrees = ours.unsupported.is_none()
            && self.mnemonic().contains(ours.name)
            && named == listed
            && targets.iter().all(|target| {
                matches!(target, Operand::Target(pc) if self.text.ends_with(&format!("{pc:#x}")))
            });
        (!agrees).then(|| format!("{} ({:#034x}): {ours:?}", self.text, self.encoding))
    }
}
