//! Functions, inlined or not.

use std::path::Path;

use keelback_dialects::{func, gpu, llvm};
use keelback_ir::{Attr, Loc, Op, Result, Rewriter};
use rustc_hash::FxHashMap;

use super::{Instance, visible_frames};
use crate::{Context, Pass};

crate::pass! {
    /// Makes a `#llvm.di_subprogram` the scope of each location, one for each function and each inlined call, and completes
    /// what `lower-marks` declared. It runs after `lower-to-cuda`, and only for debug information.
    pub struct DescribeScopes: "describe-scopes" on Module {
        /// Asks for DWARF, for debuggers, and not only for the lines that profilers read.
        dwarf: bool = false,
    }
}

impl Pass for DescribeScopes {
    fn run(&self, ir: &mut Rewriter, root: Op, _: &mut Context) -> Result<()> {
        let mut functions = [ir.find_all(root, &gpu::FUNC), ir.find_all(root, &func::FUNC)].concat();
        functions.retain(|&function| ir.entry_block(function).is_some());
        // What LLVM inlines without a location takes that of its call, which is right for the lowerings' helpers.
        let (described, helpers): (Vec<Op>, Vec<Op>) = (functions.into_iter())
            .partition(|&function| ir.loc(function).is_known() && ir.attr(function, "always_inline").is_none());
        for op in helpers.into_iter().flat_map(|helper| ir.walk(helper)).collect::<Vec<_>>() {
            if ir.is(op, &llvm::DECLARE) { ir.erase(op) } else { ir.set_loc(op, Loc::UNKNOWN) }
        }
        let Some(&first) = described.first() else { return Ok(()) };
        let unit = format!(
            "#llvm.di_compile_unit<id = distinct[0]<>, sourceLanguage = DW_LANG_C_plus_plus, file = {}, \
             producer = \"Keelback\", isOptimized = {}, emissionKind = {}>",
            file(ir.loc(first)),
            !self.dwarf,
            if self.dwarf { "Full" } else { "DebugDirectivesOnly" }
        );
        let mut scopes = Scopes { unit, count: 0, known: FxHashMap::default() };
        described.into_iter().for_each(|function| scopes.describe(ir, function));
        Ok(())
    }
}

fn file(loc: &Loc) -> String {
    let path = Path::new(loc.source().map_or("", |source| source.name()));
    let [name, folder] = [path.file_name(), path.parent().map(Path::as_os_str)];
    let [name, folder] = [name, folder].map(|part| Attr::from(&*part.unwrap_or_default().to_string_lossy()));
    format!("#llvm.di_file<{name} in {folder}>")
}

struct Scopes {
    unit: String,
    count: usize,
    /// The subprograms in the function at hand.
    known: FxHashMap<Instance, Attr>,
}

impl Scopes {
    fn describe(&mut self, ir: &mut Rewriter, function: Op) {
        let home = ir.loc(function).clone();
        let own = self.subprogram(&home, Some(func::name_of(ir, function)));
        self.known = FxHashMap::from_iter([(Instance::of(&[]), own)]);
        for op in ir.walk(function).into_iter().chain([function]) {
            let loc = match ir.loc(op) {
                // It has moved to the function's start, where no inlined call has begun.
                _ if ir.is(op, &llvm::ALLOCA) => Loc::UNKNOWN,
                loc => self.locate(if loc.is_known() { loc } else { &home }),
            };
            if let Some((variable @ Attr::Dict(_), scope)) = ir.attr(op, "varInfo").zip(loc.scope()) {
                let field = |name| variable.get(name).cloned().unwrap_or(Attr::Unit);
                let text = format!(
                    "#llvm.di_local_variable<scope = {scope}, name = {}, file = {}, line = {}, arg = {}, type = {}>",
                    field("name"),
                    file(&loc),
                    loc.span().map_or(0, |span| span.line),
                    field("argument").as_int().unwrap_or(0),
                    field("type"),
                );
                ir.set_attr(op, "varInfo", Attr::opaque(text));
            }
            ir.set_loc(op, loc);
        }
    }

    fn locate(&mut self, loc: &Loc) -> Loc {
        let frames = visible_frames(loc);
        frames.iter().enumerate().fold(Loc::UNKNOWN, |caller, (depth, frame)| {
            let instance = Instance::of(&frames[..=depth]);
            let scope = self.known.get(&instance).cloned().unwrap_or_else(|| self.subprogram(frame, None));
            frame.in_scope(self.known.entry(instance).or_insert(scope).clone(), caller)
        })
    }

    /// A new subprogram for the function that `frame` lies in. One that is not inlined has a `symbol`.
    fn subprogram(&mut self, frame: &Loc, symbol: Option<&str>) -> Attr {
        self.count += 1;
        let marked = |key| frame.scope().and_then(|scope| scope.get(key));
        let name = Attr::from(marked("name").and_then(Attr::as_str).or(symbol).unwrap_or("inlined"));
        let line = marked("line").and_then(Attr::as_int).or(frame.span().map(|span| span.line.into())).unwrap_or(0);
        let linkage = symbol.map(|symbol| format!("linkageName = {}, ", Attr::from(symbol))).unwrap_or_default();
        let (number, unit, file) = (self.count, &self.unit, file(frame));
        Attr::opaque(format!(
            "#llvm.di_subprogram<id = distinct[{number}]<>, compileUnit = {unit}, scope = {file}, name = {name}, {linkage}\
             file = {file}, line = {line}, scopeLine = {line}, subprogramFlags = Definition, \
             type = #llvm.di_subroutine_type<types = #llvm.di_null_type>>"
        ))
    }
}
