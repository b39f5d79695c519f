//! PTX has no atomic operations on local memory. LLVM makes plain ones of all but compare-and-swap, which is done here.

fn plain(line: &str) -> Option<String> {
    let (instruction, operands) =
        line.trim().strip_prefix("atom.")?.strip_suffix(';')?.split_once(char::is_whitespace)?;
    let (_, ty) = instruction.split_once("local.cas.")?;
    let [old, place, expected, new] = operands.trim().split(", ").collect::<Vec<_>>().try_into().ok()?;
    Some(format!(
        "\t{{ .reg .{ty} %seen; .reg .pred %same; ld.local.{ty} %seen, {place}; setp.eq.{ty} %same, %seen, {expected}; \
         @%same st.local.{ty} {place}, {new}; mov.{ty} {old}, %seen; }}"
    ))
}

pub(super) fn make_plain(ptx: String) -> String {
    if !ptx.contains(".local.cas.") {
        return ptx;
    }
    ptx.lines().map(|line| plain(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}
