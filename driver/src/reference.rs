//! The references of passes and dialects, as Markdown, written from their declarations.

use std::collections::BTreeSet;
use std::fmt::Write;

use keelback_ir::text::Separated;
use keelback_ir::{Dialect, OpDef};
use keelback_passes::{Anchor, Step};

use crate::Compiler;
use crate::upstream::is_upstream;

/// Each target's default pipeline, and every pass with its options.
pub fn passes(compiler: &Compiler) -> String {
    let mut out = "# Passes\n\n`keelback passes --markdown` writes this page.\n\n## Default pipelines\n\n".to_owned();
    out += "Passes in bold are required. The others only make kernels faster.\n\n| target | to stage | passes |\n|---|---|---|\n";
    for target in compiler.targets() {
        for rows in target.rows().chunk_by(|row, next| row.stage == next.stage) {
            let names =
                rows.iter().map(|row| format!("{0}`{1}`{0}", if row.required { "**" } else { "" }, row.step.name()));
            _ = writeln!(out, "| {} | `{}` | {} |", target.name(), rows[0].stage, Separated(names));
        }
    }
    out += "\nThe order matters here:\n\n| this pass | comes before | because |\n|---|---|---|\n";
    for (earlier, later, why) in crate::pipelines::ORDER {
        _ = writeln!(out, "| `{earlier}` | `{later}` | {why} |");
    }
    let (upstream, ours) = sorted_passes(compiler);
    out += "\n## Keelback's passes\n";
    for step in ours {
        let info = step.info();
        let anchor = match info.anchor {
            Anchor::Module => "a module",
            Anchor::Function => "each function",
            _ => "a module or a function",
        };
        _ = writeln!(out, "\n### `{}`\n\n{} It runs on {anchor}.", info.name, info.doc);
        if !info.options.is_empty() {
            out += "\n| option | default | meaning |\n|---|---|---|\n";
        }
        for (option, default) in info.options.iter().zip(step.pass().option_values()) {
            let default = if default.is_empty() { default } else { format!("`{default}`") };
            _ = writeln!(out, "| `{}` | {default} | {} |", option.name(), cell(option.doc));
        }
    }
    write_proofs(&mut out, compiler);
    out += "\n## MLIR's passes\n\nEach runs on the outermost module, and takes the options that it takes in `mlir-opt`.\n\n";
    out += "| pass | what it does |\n|---|---|\n";
    for step in upstream {
        _ = writeln!(out, "| `{}` | {} |", step.name(), cell(step.info().doc));
    }
    out
}

/// Which rewrites the test suite proves, by the list that it checks.
fn write_proofs(out: &mut String, compiler: &Compiler) {
    let proved: Vec<&str> = include_str!("workbench/prove/proved.txt").lines().collect();
    let dialects = || compiler.dialects().dialects();
    let ops = |has: fn(&OpDef) -> bool| dialects().flat_map(|it| it.ops).filter(move |op| has(op)).map(|op| op.name);
    let patterns = dialects().flat_map(|dialect| dialect.patterns).map(|pattern| pattern.name);
    let rewrites = patterns.chain(proved.iter().copied().filter(|rule| !rule.contains(" of ")));
    let kinds: [(_, _, BTreeSet<_>); 3] = [
        ("patterns and named rewrites", "", rewrites.collect()),
        ("folds", "fold of ", ops(OpDef::declares_folder).collect()),
        ("range rules", "range of ", ops(|op| op.declares_range() && !op.operands.is_empty()).collect()),
    ];
    *out += "\n## Proofs\n\nThe tests [prove](proving.md) these on generated expressions, each for all inputs. A rewrite that is \
        not listed changes control flow or memory, or is of a whole function.\n\n| | proved | not proved |\n|---|---|---|\n";
    for (kind, prefix, names) in kinds {
        let list = |wanted: bool| {
            let names = names.iter().filter(|name| proved.contains(&&*format!("{prefix}{name}")) == wanted);
            Separated(names.map(|name| format!("`{name}`"))).to_string()
        };
        _ = writeln!(out, "| {kind} | {} | {} |", list(true), list(false));
    }
}

/// MLIR's passes and ours, each by name.
pub(crate) fn sorted_passes(compiler: &Compiler) -> (Vec<&Step>, Vec<&Step>) {
    let mut all: Vec<&Step> = compiler.passes().iter().collect();
    all.sort_by_key(|step| step.name());
    all.into_iter().partition(|step| is_upstream(step))
}

/// Every op, type, attribute and canonicalisation pattern.
pub fn dialects(compiler: &Compiler) -> String {
    let mut out =
        "# Dialects\n\n`keelback dialects` writes this page. In a syntax, `$name` is an operand or an attribute, \
        and `{? ... }` is optional.\nAn op with no trait about effects may do anything.\n"
            .to_owned();
    compiler.dialects().dialects().for_each(|dialect| write_dialect(&mut out, dialect));
    out
}

fn write_dialect(out: &mut String, dialect: &Dialect) {
    _ = writeln!(out, "\n## `{}`\n\n{}", dialect.name, dialect.doc);
    if dialect.open {
        *out += "\nOps and types that are not listed are accepted in generic form, and kept opaque.\n";
    }
    if !dialect.ops.is_empty() {
        *out += "\n| op | syntax | traits | meaning |\n|---|---|---|---|\n";
    }
    for op in dialect.ops {
        let traits: Vec<_> = op.traits.iter_names().map(|(name, _)| name.to_lowercase().replace('_', " ")).collect();
        _ = writeln!(out, "| `{}` | {} | {} | {} |", op.name, cell(&syntax(op)), traits.join(", "), cell(op.doc));
    }
    let types = dialect.types.iter().map(|ty| (ty.name.to_owned(), ty.doc));
    let named: Vec<_> = types.chain(dialect.attrs.iter().map(|(name, doc)| (format!("#{name}"), *doc))).collect();
    if !named.is_empty() {
        *out += "\n| type or attribute | meaning |\n|---|---|\n";
    }
    for (name, doc) in named {
        _ = writeln!(out, "| `{name}` | {} |", cell(doc));
    }
    if !dialect.op_attrs.is_empty() {
        *out += "\n| attribute of any op | meaning |\n|---|---|\n";
    }
    for (attr, doc) in dialect.op_attrs {
        _ = writeln!(out, "| `{}` | {} |", attr.name, cell(doc));
    }
    let patterns: BTreeSet<_> = dialect.patterns.iter().map(|pattern| format!("`{}`", pattern.name)).collect();
    if !patterns.is_empty() {
        _ = writeln!(out, "\nPatterns of `canonicalize`: {}.", Separated(&patterns));
    }
}

/// The template, or else the names of the operands and attributes.
fn syntax(op: &OpDef) -> String {
    let parts = op.operands.iter().map(|(name, _)| *name).chain(op.attrs.iter().map(|attr| attr.name));
    op.syntax.map_or_else(|| Separated(parts).to_string(), |template| format!("`{template}`"))
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|")
}
