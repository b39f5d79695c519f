//! Which memory each address points into. OpenCL C 1.2 has no pointer that can point into any.

use keelback_dialects::{ArrayTy, kern, scf};
use keelback_ir::{Module, Op, Type, Value};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Space {
    Global,
    Local,
    Private,
    Constant,
}

impl Space {
    const ALL: [Space; 4] = [Space::Global, Space::Local, Space::Private, Space::Constant];

    pub(super) fn name(self) -> &'static str {
        ["global", "local", "private", "constant"][self as usize]
    }

    pub(super) fn pointer_to(self, ty: &str) -> String {
        format!("__{} {ty} *", self.name())
    }

    /// Of a `kern.global`.
    pub(super) fn of_global(module: &Module, global: Op) -> Space {
        match module.str_attr(global, "space") {
            Some("shared") => Space::Local,
            Some("constant") => Space::Constant,
            _ => Space::Global,
        }
    }
}

/// For each address and array, one bit for each space that it may point into. A null address has none.
pub(super) struct Spaces(FxHashMap<Value, u8>);

pub(super) fn is_address(ty: Type) -> bool {
    ty == kern::POINTER || ArrayTy::of(ty).is_some()
}

pub(super) fn global_of(module: &Module, address_of: Op) -> Option<Op> {
    module.symbol(address_of, module.str_attr(address_of, "global")?)
}

impl Spaces {
    pub(super) fn infer(module: &Module, kernel: Op) -> Spaces {
        let origin = |op: Op| match module.def(op).name {
            "kern.address_of" => global_of(module, op).map(|global| Space::of_global(module, global)),
            "kern.local" => Some(Space::Private),
            "kern.dynamic_shared" => Some(Space::Local),
            _ => None,
        };
        let parameters = module.arguments(scf::body(module, kernel)).iter().map(|&value| (value, Space::Global));
        let made = module.walk(kernel).into_iter();
        let made = made.filter_map(|op| origin(op).map(|space| (module.results(op)[0], space)));
        let (mut pending, mut found): (Vec<_>, FxHashMap<Value, u8>) =
            (parameters.chain(made).collect(), <_>::default());
        while let Some((value, space)) = pending.pop() {
            let (bits, bit) = (found.entry(value).or_default(), 1 << space as u8);
            if is_address(module.ty(value)) && std::mem::replace(bits, *bits | bit) & bit == 0 {
                for &used in module.uses(value) {
                    let made = module.results(used.op).first().filter(|_| !module.is_structured(used.op));
                    pending.extend(module.destinations(used).iter().chain(made).map(|&value| (value, space)));
                }
            }
        }
        Spaces(found)
    }

    pub(super) fn is_null(&self, value: Value) -> bool {
        self.0.get(&value).is_none_or(|&bits| bits == 0)
    }

    /// Never empty.
    pub(super) fn of(&self, value: Value) -> Vec<Space> {
        let bits = self.0.get(&value).copied().unwrap_or(0).max(1);
        Space::ALL.into_iter().filter(|&space| bits & 1 << space as u8 != 0).collect()
    }

    pub(super) fn only(&self, value: Value) -> Option<Space> {
        if let [only] = self.of(value)[..] { Some(only) } else { None }
    }
}
