//! The kernel's parameters, and the text around its body.

use std::fmt::Write;

use keelback_dialects::{func, kern, scf};
use keelback_ir::{Attr, Op, Result, Type};
use rustc_hash::FxHashSet;

use super::Translator;
use super::space::Space;
use crate::c::{self, Expr, Statement};

const HELPERS: &str = include_str!("helpers.cl");
/// The size of a `kb_lane`.
const LANE_BYTES: usize = 16;

/// What one slot of a launch, or one provision of the runtime, becomes. It is left out if the body never mentions `name`.
pub(super) struct Parameter {
    name: String,
    /// The runtime's word for it.
    word: String,
    declaration: String,
    takes_slot: bool,
}

/// Where and for what an extension is first needed.
pub(super) struct Need(String);

impl Translator<'_> {
    pub(super) fn need(&mut self, extension: &'static str, op: Op, feature: &str) {
        let loc = self.module.loc(op);
        // Library code is inlined into the user's, whose line is the one to show.
        let is_users = |frame: &&keelback_ir::Loc| frame.source().is_some_and(|source| !source.name().starts_with('<'));
        let place = || loc.frames().find(is_users).unwrap_or(loc).to_string().replace(char::is_control, " ");
        self.needs.entry(extension).or_insert_with(|| Need(format!("{}: {feature}", place())));
    }

    /// Adds a function to the program, unless it is there, and gives back its name.
    pub(super) fn function(&mut self, name: String, result: &str, parameters: &str, body: &str) -> String {
        let linkage = if parameters.contains("__local") { "kb_inlined" } else { "static" };
        let text = || format!("{linkage} {result} {name}({parameters}) {{\n    {}\n}}\n", body.replace('\n', "\n    "));
        self.functions.entry(name.clone()).or_insert_with(text);
        name
    }

    fn buffer(&mut self, wanted: &str, restrict: bool) -> Expr {
        let stem = wanted.strip_suffix(".data").unwrap_or(wanted);
        let [name, offset] = ["buffer", "offset"].map(|part| self.names.fresh(&format!("{stem}_{part}")));
        let declaration = format!("__global char *{}{name}, long {offset}", if restrict { "restrict " } else { "" });
        self.parameters.push(Parameter { name: name.clone(), word: "buffer".into(), declaration, takes_slot: true });
        Expr::atom(name).binary("+", &Expr::atom(offset))
    }

    pub(super) fn declare_parameters(&mut self) -> Result<()> {
        let (module, kernel) = (self.module, self.kernel);
        let promises = module.attr(kernel, "arg_attrs").and_then(Attr::as_array).unwrap_or_default();
        for (position, &value) in module.arguments(scf::body(module, kernel)).iter().enumerate() {
            let (ty, wanted) = (module.ty(value), module.name(value).unwrap_or("argument"));
            let expr = if ty == kern::POINTER {
                self.buffer(wanted, promises.get(position).is_some_and(|it| it.get("llvm.noalias").is_some()))
            } else {
                let bits = ty.bits().ok_or_else(|| self.refuse(kernel, &format!("a parameter of type '{ty}'")))?;
                // A kernel cannot take a bool.
                let c = if ty == Type::I1 { "char".to_owned() } else { self.c_type(value, kernel)? };
                let (name, word) = (self.names.fresh(wanted), bits.div_ceil(8).to_string());
                self.parameters.push(Parameter {
                    declaration: format!("{c} {name}"),
                    name: name.clone(),
                    word,
                    takes_slot: true,
                });
                if ty == Type::I1 { Expr::atom(name).compare(["!=", "=="], &Expr::atom("0")) } else { Expr::atom(name) }
            };
            self.values.insert(value, vec![expr]);
        }
        for global in module.ops(module.body()).filter(|&op| module.is(op, &kern::GLOBAL)) {
            if Space::of_global(module, global) == Space::Global {
                let address = self.buffer(module.symbol_name(global).unwrap_or_default(), false);
                self.globals.insert(global, address);
            }
        }
        let dynamic = module.find_all(kernel, &kern::DYNAMIC_SHARED);
        let is_wide = dynamic.iter().any(|&op| module.int_attr(op, "alignment") > Some(16));
        // Local memory is aligned for the type that its parameter points to.
        let shared = format!("__local ulong{} *kb_shared, long kb_shared_size", if is_wide { 16 } else { 2 });
        let provided = [
            ("kb_shared", "shared".to_owned(), shared),
            ("kb_lanes", format!("scratch={LANE_BYTES}"), "__local kb_lane *kb_lanes".to_owned()),
        ];
        let provided = provided.map(|(name, word, declaration)| Parameter {
            name: name.into(),
            word,
            declaration,
            takes_slot: false,
        });
        self.parameters.extend(provided);
        Ok(())
    }

    pub(super) fn program(&self, body: &[Statement], for_pocl: Option<&[Statement]>) -> String {
        let mut used: FxHashSet<&str> =
            c::walk(body).chain(c::walk(for_pocl.unwrap_or_default())).flat_map(Statement::mentions).collect();
        if used.contains("kb_shared_size") {
            used.insert("kb_shared");
        }
        let is_used =
            |declaration: &&String| c::words(declaration).any(|word| word.contains("_storage") && used.contains(word));
        let constants: Vec<&String> = self.constants.iter().filter(is_used).collect();
        let mut storage: String = self.storage.iter().filter(is_used).map(|line| format!("    {line}\n")).collect();
        if used.contains("kb_votes") {
            storage += "    __local int kb_votes[2];\n";
        }
        let (mut words, mut declarations) = (String::new(), vec![]);
        for parameter in &self.parameters {
            if used.contains(parameter.name.as_str()) {
                _ = write!(words, " {}", parameter.word);
                declarations.push(parameter.declaration.as_str());
            } else if parameter.takes_slot {
                words += " _";
            }
        }
        if self.private_bytes > 0 {
            _ = write!(words, " private={}", self.private_bytes);
        }
        let name = c::Names::default().fresh(&format!("{}_kernel", func::name_of(self.module, self.kernel)));
        let parameters = if declarations.is_empty() {
            "void".to_owned()
        } else {
            format!("\n    {}\n", declarations.join(",\n    "))
        };
        let mut code = c::print_body(body, &self.names);
        if let Some(other) = for_pocl.map(|body| c::print_body(body, &self.names)) {
            code = format!("#ifndef POCL_DEVICE_ADDRESS_BITS\n{code}#else\n{other}#endif\n");
        }
        let kernel = format!("__kernel void {name}({parameters}) {{\n{storage}{code}}}\n");

        let mut text = format!("// keelback-opencl 1\n// kernel {name}:{words}\n");
        self.needs.iter().for_each(|(extension, Need(user))| _ = writeln!(text, "// needs {extension}: {user}"));
        self.needs.keys().for_each(|extension| _ = writeln!(text, "#pragma OPENCL EXTENSION {extension} : enable"));
        _ = writeln!(text, "#pragma OPENCL FP_CONTRACT {}", if self.contracts { "ON" } else { "OFF" });
        let own = || self.functions.values().chain(constants.iter().copied()).chain([&kernel]).map(String::as_str);
        for paragraph in helpers_for(own()).into_iter().chain(own()) {
            _ = writeln!(text, "\n{}", paragraph.trim_end());
        }
        text
    }
}

/// The paragraphs of `helpers.cl` that the texts need, in order.
fn helpers_for<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut wanted: FxHashSet<&str> = texts.flat_map(c::words).collect();
    let mut found = vec![];
    for (name, paragraph) in HELPERS.rsplit("\n//: ").filter_map(|section| section.split_once('\n')) {
        if wanted.contains(name) {
            wanted.extend(c::words(paragraph));
            found.push(paragraph);
        }
    }
    found.reverse();
    found
}
