//! A kernel's ops as C. A value that has no name and one use is written where it is used; any other gets a variable.

mod atomic;
mod libdevice;
mod memory;
mod print;
mod program;
mod scalar;
mod space;
mod thread;

use indexmap::{IndexMap, IndexSet};
use keelback_dialects::{ArrayTy, Layout, cf, func, kern};
use keelback_ir::{Block, Diagnostic, Module, Op, Result, Traits, Type, Value};
use keelback_passes::analysis::Divergence;
use rustc_hash::FxHashMap;

use self::program::{Need, Parameter};
use self::space::Spaces;
use crate::c::{self, Expr, Names, Statement};
use crate::flow::{self, Edge, Exit, Graph, Node, Wait};

/// A longer expression gets a variable.
const WIDEST: usize = 72;

/// The OpenCL C of a module's kernel, whose calls are inlined and whose parameters `lower-abi` has made.
pub fn emit(module: &Module) -> Result<String> {
    let kernel = module.functions(module.root()).into_iter().find(|&it| module.attr(it, kern::KERNEL).is_some());
    let kernel = kernel.filter(|&kernel| module.entry_block(kernel).is_some()).ok_or_else(|| {
        let place = kern::entry_function(module).unwrap_or(module.root());
        refusal(module, place, "compiling a device function on its own")
    })?;
    let mut translator = Translator::new(module, kernel);
    translator.translate()?;
    let Translator { graph, waits, names, .. } = &mut translator;
    let mut write = |one_loop| {
        let mut graph = graph.clone();
        let body = flow::arrange(&mut graph, waits, one_loop, names).and_then(|()| flow::structure(&graph, names));
        let mut body = body.ok_or_else(|| refusal(module, kernel, "a loop with several ways in"))?;
        c::tidy(&mut body);
        Ok::<_, Diagnostic>(body)
    };
    let (body, for_pocl) = (write(false)?, flow::overwhelms_pocl(graph, waits).then(|| write(true)).transpose()?);
    Ok(translator.program(&body, for_pocl.as_deref()))
}

pub(crate) fn refusal(module: &Module, op: Op, feature: &str) -> Diagnostic {
    Diagnostic::error(module.loc(op), format!("the opencl target does not support {feature}"))
        .with_category("unsupported")
}

struct Translator<'m> {
    module: &'m Module,
    kernel: Op,
    blocks: Vec<Block>,
    spaces: Spaces,
    divergence: Option<Divergence>,
    names: Names,
    /// One expression for a number or an address. An array has its data, its extents and, in layout A, its strides.
    values: FxHashMap<Value, Vec<Expr>>,
    /// Values not yet used whose expressions read memory, and must be worked out before anything writes to it.
    reading: IndexSet<Value>,
    /// Whether the op at hand has used one of those.
    has_read: bool,
    graph: Graph,
    /// The node being written.
    node: usize,
    entries: FxHashMap<Block, usize>,
    waits: Vec<Wait>,
    parameters: Vec<Parameter>,
    /// Declarations at the top of the program, and at the top of the kernel.
    constants: Vec<String>,
    storage: Vec<String>,
    /// The size of one thread's local arrays.
    private_bytes: u64,
    globals: FxHashMap<Op, Expr>,
    /// Functions made for this program, by name.
    functions: IndexMap<String, String>,
    needs: IndexMap<&'static str, Need>,
    /// Whether multiplications and additions may be fused.
    contracts: bool,
}

impl<'m> Translator<'m> {
    fn new(module: &'m Module, kernel: Op) -> Self {
        let blocks = module.reverse_postorder(module.regions(kernel)[0]);
        Translator {
            module,
            kernel,
            spaces: Spaces::infer(module, &blocks),
            divergence: None,
            names: Names::default(),
            values: FxHashMap::default(),
            reading: IndexSet::new(),
            has_read: false,
            graph: (0..=blocks.len()).map(|_| Node::new(vec![], Exit::Return)).collect(),
            node: 0,
            entries: blocks.iter().copied().zip(1..).collect(),
            blocks,
            waits: vec![],
            parameters: vec![],
            constants: vec![],
            storage: vec![],
            private_bytes: 0,
            globals: FxHashMap::default(),
            functions: IndexMap::new(),
            needs: IndexMap::new(),
            contracts: true,
        }
    }

    fn translate(&mut self) -> Result<()> {
        let (module, blocks) = (self.module, self.blocks.clone());
        self.declare_parameters()?;
        self.graph[0].exit = Exit::Jump(Edge::to(1));
        for &block in &blocks {
            self.node = self.entries[&block];
            for op in module.ops(block) {
                self.has_read = false;
                self.translate_op(op)?;
            }
        }
        Ok(())
    }

    fn translate_op(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        let def = module.def(op);
        let mut types = module.operands(op).iter().chain(module.results(op)).map(|&value| module.ty(value));
        if !def.has(Traits::CONSTANT) && types.any(|ty| ty == Type::F64) {
            self.need("cl_khr_fp64", op, "float64");
        }
        match def.name {
            _ if def == &func::RETURN => {}
            _ if def == &cf::BR => self.graph[self.node].exit = Exit::Jump(self.edge(op, 0)?),
            _ if def == &cf::COND_BR => {
                let condition = self.operand(op, 0).condition();
                self.graph[self.node].exit = Exit::Branch(condition, self.edge(op, 0)?, self.edge(op, 1)?);
            }
            "func.call" if func::callee(module, op).is_some_and(|it| module.entry_block(it).is_some()) => {
                return Err(self.refuse(op, "a kernel that is too large to inline all its calls"));
            }
            "func.call" => return Err(self.refuse(op, "calls to linked CUDA code")),
            "kern.ptx" => return Err(self.refuse(op, "inline PTX")),
            "kern.grid_barrier" => return Err(self.refuse(op, "synchronising the whole grid")),
            "kern.libdevice" => self.libdevice(op)?,
            "kern.print" => self.print(op)?,
            "kern.atomic" | "kern.compare_and_swap" | "llvm.cmpxchg" => self.atomic(op)?,
            name => {
                if !self.memory_op(op)? && !self.thread_op(op)? {
                    let value =
                        self.scalar_op(op)?.ok_or_else(|| self.refuse(op, &format!("the operation '{name}'")))?;
                    self.define(op, value)?;
                }
            }
        }
        Ok(())
    }

    fn refuse(&self, op: Op, feature: &str) -> Diagnostic {
        refusal(self.module, op, feature)
    }

    fn push(&mut self, statement: Statement) {
        self.graph[self.node].code.push(statement);
    }

    fn parts(&mut self, value: Value) -> Vec<Expr> {
        self.has_read |= self.reading.swap_remove(&value);
        self.values[&value].clone()
    }

    fn get(&mut self, value: Value) -> Expr {
        self.parts(value).swap_remove(0)
    }

    fn operand(&mut self, op: Op, position: usize) -> Expr {
        self.get(self.module.operand(op, position))
    }

    /// The C type of a number or an address, or of an array's data.
    fn c_type(&self, value: Value, op: Op) -> Result<String> {
        match self.module.ty(value) {
            ty if ty == kern::POINTER || ArrayTy::of(ty).is_some() => Ok(self.pointer_type(value)),
            ty => scalar::c_type(ty).map(str::to_owned).ok_or_else(|| self.refuse(op, &format!("the type '{ty}'"))),
        }
    }

    /// New variables for all parts of a value.
    fn declare(&mut self, value: Value, op: Op) -> Result<Vec<Expr>> {
        let ty = self.c_type(value, op)?;
        let name = self.names.variable(self.module.name(value).unwrap_or("v"), &ty);
        let mut parts = vec![Expr::atom(&name)];
        if let Some(array) = ArrayTy::of(self.module.ty(value)) {
            for kind in &["dim", "stride"][..1 + usize::from(array.layout == Layout::A)] {
                let names = (0..array.rank).map(|axis| self.names.variable(&format!("{name}_{kind}{axis}"), "long"));
                parts.extend(names.map(Expr::atom));
            }
        }
        Ok(parts)
    }

    /// Gives a number or an address a variable of its own.
    fn keep(&mut self, value: Value, expr: &Expr, op: Op, effect: bool) -> Result<()> {
        let variable = self.declare(value, op)?;
        self.push(Statement::Assign { name: variable[0].to_string(), value: expr.to_string(), effect });
        self.values.insert(value, variable);
        Ok(())
    }

    /// Makes `expr`, which changes nothing, the op's result.
    fn define(&mut self, op: Op, expr: Expr) -> Result<()> {
        let (module, value) = (self.module, self.module.result(op));
        // A view keeps its operands for all its users.
        let is_used_here = |user| module.block_of(user) == module.block_of(op) && !module.is(user, &kern::VIEW);
        let is_in_place = module.name(value).is_none()
            && expr.width() <= WIDEST
            && matches!(module.uses(value), [only] if is_used_here(only.op));
        if !is_in_place && !expr.is_variable() && !module.has(op, Traits::CONSTANT) {
            return self.keep(value, &expr, op, false);
        }
        if is_in_place && (self.has_read || module.has(op, Traits::READS)) {
            self.reading.insert(value);
        }
        self.values.insert(value, vec![expr]);
        Ok(())
    }

    /// Works out the expressions that read memory, since it is about to change.
    fn finish_reading(&mut self, op: Op) -> Result<()> {
        for value in std::mem::take(&mut self.reading) {
            let expr = self.get(value);
            self.keep(value, &expr, op, false)?;
        }
        Ok(())
    }

    /// Adds a statement that may write to memory.
    fn act(&mut self, op: Op, statement: impl ToString) -> Result<()> {
        self.finish_reading(op).map(|()| self.push(Statement::Do(statement.to_string())))
    }

    fn edge(&mut self, branch: Op, position: usize) -> Result<Edge> {
        let (module, mut copies) = (self.module, vec![]);
        let block = module.successors(branch)[position];
        for (&argument, &passed) in module.arguments(block).iter().zip(module.successor_arguments(branch, position)) {
            if !self.values.contains_key(&argument) {
                let variables = self.declare(argument, branch)?;
                self.values.insert(argument, variables);
            }
            let mut parts = self.parts(passed);
            parts[0] = self.convert_pointer(&parts[0], passed, argument);
            copies
                .extend(self.values[&argument].iter().zip(parts).map(|(to, from)| (to.to_string(), from.to_string())));
        }
        Ok(Edge { code: c::assign_together(copies, |name| self.names.spare(name)), to: self.entries[&block] })
    }
}
