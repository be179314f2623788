//! Shorter forms of a demangled name.

/// A name that is longer gives up its innermost template arguments.
const MAX_BRIEF_BYTES: usize = 200;

/// `ns::scale` for `void ns::scale<int>(float*)`.
pub fn bare_name(function: &str) -> String {
    let (mut depth, mut bare) = (0_usize, String::new());
    for letter in function.replace("(anonymous namespace)::", "").chars() {
        match letter {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            '(' => break,
            ' ' => bare.clear(),
            _ => bare.push(letter),
        }
    }
    bare
}

/// The name as people can read it, which those of CUB's and PyTorch's kernels are not.
pub fn brief_name(function: &str) -> String {
    const DEPTHS: [usize; 5] = [usize::MAX, 3, 2, 1, 0];
    let down_to = |limit: usize| {
        let (mut depth, mut brief) = (0_usize, String::new());
        for letter in function.chars() {
            depth = depth.saturating_sub((letter == '>').into());
            brief.extend((depth <= limit).then_some(letter));
            brief.extend((depth == limit && letter == '<').then_some('…'));
            depth += usize::from(letter == '<');
        }
        brief
    };
    let mut forms = DEPTHS.into_iter().map(down_to);
    forms.find(|form| form.len() <= MAX_BRIEF_BYTES).unwrap_or_else(|| bare_name(function))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_name_is_shortened() {
        let name = |inner: &str| format!("void sort<Policy<{inner}>, int>(Range<int>)");
        assert_eq!(brief_name(&name("a<b>")), name("a<b>"));
        assert_eq!(brief_name(&name(&"long, ".repeat(40))), name("…"));
        assert_eq!(brief_name(&format!("ns::f({})", "int, ".repeat(50))), "ns::f");
    }
}
