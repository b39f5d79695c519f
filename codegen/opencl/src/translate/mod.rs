//! A kernel's ops as C. A value that has no name and one use is written where it is used; any other gets a variable.

mod atomic;
mod control;
mod jump;
mod libdevice;
mod memory;
mod print;
mod program;
mod scalar;
mod space;
mod thread;

use indexmap::{IndexMap, IndexSet};
use keelback_dialects::{ArrayTy, Layout, Target, cf, func, kern, scf, ub};
use keelback_ir::{Diagnostic, Module, Op, Result, Traits, Type, Value};
use keelback_passes::analysis::{Divergence, Ranges};
use keelback_passes::loops::RaiseLoops;
use keelback_passes::{Pipeline, Services};
use rustc_hash::{FxHashMap, FxHashSet};

use self::jump::Choices;
use self::program::{Need, Parameter};
use self::space::Spaces;
use crate::c::{self, Expr, Names, Statement};
use crate::meet::{self, Wait};

/// A longer expression gets a variable.
const WIDEST: usize = 72;

/// `raise-loops`, with the options that give the plainest C.
pub fn raising() -> RaiseLoops {
    let mut pass = RaiseLoops::default();
    pass.exits_inside = true;
    pass
}

/// The OpenCL C of a module's kernel, whose calls are inlined and whose parameters `lower-abi` has made. Its
/// loops and branches may be blocks, or the ops that [`raising`] makes of them.
pub fn emit(module: &Module) -> Result<String> {
    let kernel = module.functions(module.root()).into_iter().find(|&it| module.attr(it, kern::KERNEL).is_some());
    let kernel = kernel.filter(|&kernel| module.entry_block(kernel).is_some()).ok_or_else(|| {
        let place = kern::entry_function(module).unwrap_or(module.root());
        refusal(module, place, "compiling a device function on its own")
    })?;
    let has_blocks = |module: &Module| module.next_block(scf::body(module, kernel)).is_some();
    if !has_blocks(module) {
        return Translator::new(module, kernel).translate();
    }
    let (mut raised, mut pipeline) = (module.clone(), Pipeline::default());
    pipeline.push(raising());
    pipeline.run(&mut raised, &mut Services::new(Target::OPENCL), &mut [])?;
    if !has_blocks(&raised) {
        return Translator::new(&raised, kernel).translate();
    }
    let is_odd = |&op: &Op| !module.successors(op).is_empty() && ![&cf::BR, &cf::COND_BR].contains(&module.def(op));
    Err(match module.walk(kernel).into_iter().find(is_odd) {
        Some(op) => refusal(module, op, &format!("the operation '{}'", module.def(op).name)),
        None => refusal(module, kernel, "a loop with several ways in"),
    })
}

fn run_ends(module: &Module, kernel: Op) -> FxHashMap<Op, Op> {
    let mut found = FxHashMap::default();
    for block in module.walk(kernel).into_iter().chain([kernel]).flat_map(|op| module.blocks_of(op)) {
        let ops: Vec<Op> = module.ops(block).collect();
        for run in ops.split_inclusive(|&op| module.is_structured(op)) {
            found.extend(run.iter().map(|&op| (op, run[run.len() - 1])));
        }
    }
    found
}

pub(crate) fn refusal(module: &Module, op: Op, feature: &str) -> Diagnostic {
    Diagnostic::error(module.loc(op), format!("the opencl target does not support {feature}"))
        .with_category("unsupported")
}

struct Translator<'m> {
    module: &'m Module,
    kernel: Op,
    spaces: Spaces,
    /// Only of a kernel with waits.
    divergence: Option<Divergence>,
    ranges: Option<Ranges>,
    names: Names,
    /// One expression for a number or an address. An array has its data, its extents and, in layout A, its strides.
    values: FxHashMap<Value, Vec<Expr>>,
    /// Values not yet used whose expressions read memory, and must be worked out before anything writes to it.
    reading: IndexSet<Value>,
    /// Whether the op at hand has used one of those.
    has_read: bool,
    /// For each op, the structured op or terminator that ends the straight run of ops that it belongs to.
    run_ends: FxHashMap<Op, Op>,
    /// The statements of the block being written.
    code: Vec<Statement>,
    /// The variables of results and carried values, which may be assigned before the value is there to be used.
    homes: FxHashMap<Value, Vec<Expr>>,
    /// Of the results and carried values that are set to constants alone, on the paths that have not jumped away.
    choices: FxHashMap<Value, Choices>,
    early_exits: FxHashMap<Op, scf::EarlyExit>,
    /// For each loop being written, the results that are known at each of its exits so far.
    exits: FxHashMap<Op, Vec<Vec<Option<Choices>>>>,
    /// The loops that hold a barrier or a warp operation.
    waiting_loops: FxHashSet<Op>,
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
        let waits = Vec::from_iter(module.walk(kernel).into_iter().filter(|&op| module.has(op, Traits::CONVERGENT)));
        Translator {
            module,
            kernel,
            spaces: Spaces::infer(module, kernel),
            divergence: (!waits.is_empty()).then(|| Divergence::new(module, kernel)),
            ranges: None,
            names: Names::default(),
            values: FxHashMap::default(),
            reading: IndexSet::new(),
            has_read: false,
            run_ends: run_ends(module, kernel),
            code: vec![],
            homes: FxHashMap::default(),
            choices: FxHashMap::default(),
            early_exits: FxHashMap::default(),
            exits: FxHashMap::default(),
            waiting_loops: waits.iter().flat_map(|&op| module.loops_around(op)).collect(),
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

    fn translate(mut self) -> Result<String> {
        self.declare_parameters()?;
        for op in self.module.walk(self.kernel) {
            match self.is_literal(op) {
                true if self.module.is(op, &ub::POISON) => self.poison(op)?,
                true => self.translate_op(op)?,
                false => {}
            }
        }
        self.block(scf::body(self.module, self.kernel))?;
        let Translator { code, waits, names, .. } = &mut self;
        c::reshape(code);
        let mut write = |one_loop| {
            let mut body = meet::arrange(code, waits, one_loop, names);
            c::tidy(&mut body);
            body
        };
        let (body, for_pocl) = (write(false), meet::overwhelms_pocl(code, waits).then(|| write(true)));
        Ok(self.program(&body, for_pocl.as_deref()))
    }

    fn translate_op(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        let def = module.def(op);
        let mut types = module.operands(op).iter().chain(module.results(op)).map(|&value| module.ty(value));
        if !def.has(Traits::CONSTANT) && types.any(|ty| ty == Type::F64) {
            self.need("cl_khr_fp64", op, "float64");
        }
        match def.name {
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
        self.code.push(statement);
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
        let is_used_here = |user| self.run_ends[&user] == self.run_ends[&op] && !module.is(user, &kern::VIEW);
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
}
