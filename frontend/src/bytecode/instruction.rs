//! The stack machine that every version's bytecode is decoded to.

use ruff_python_ast::{CmpOp, Operator, UnaryOp};

use crate::unsupported::Construct;

/// Numbers are counts of stack items, or positions among the code's constants, names or variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Instruction {
    Nothing,
    Pop,
    Copy(u32),
    Swap(u32),
    /// The empty one of the two slots below a call's arguments.
    Null,
    NoneValue,
    AssertionError,
    Constant(u32),
    SmallInt(i64),
    Bool(bool),
    EmptyString,
    Load(u32),
    Store(u32),
    /// A variable on its way into a closure. Captures are matched by name, so it need not say which.
    Cell,
    Global(u32),
    GetAttr(u32),
    SetAttr(u32),
    GetItem,
    SetItem,
    Slice(u32),
    Unary(UnaryOp),
    Binary {
        op: Operator,
        in_place: bool,
    },
    Compare(CmpOp),
    Tuple(u32),
    List(u32),
    Set(u32),
    /// An empty list that a comprehension may fill.
    NewList,
    /// Pops an item, and appends it to the list so far from the top.
    AppendTo(u32),
    /// Gives a comprehension its own variable, and pushes what a `Store` takes to undo that.
    Shadow(u32),
    Append {
        spread: bool,
    },
    ListToTuple,
    Map(u32),
    ConstantKeyMap(u32),
    /// Adds a key and a value to the map below them, which is how a large one is built.
    Insert,
    /// With `after`, a starred target stands between the others.
    Unpack {
        before: u32,
        after: Option<u32>,
    },
    /// With `keywords`, their names are on top of the stack.
    Call {
        count: u32,
        keywords: bool,
    },
    /// Takes a sequence, and a map or `Null`.
    CallSpread,
    MakeFunction,
    SetFunctionPart(FunctionPart),
    Iterate,
    /// Goes to its first successor if the top of the stack is true.
    Branch,
    /// Pushes the next item and goes to its first successor, or pops the iterator and goes to its second.
    Next,
    /// Replaces the item by the `None` that a loop sends back.
    Yield,
    Return,
    Raise(u32),
    Unsupported(Construct),
}

impl Instruction {
    pub(super) fn successors(self) -> usize {
        match self {
            Instruction::Return | Instruction::Raise(_) | Instruction::Unsupported(_) => 0,
            Instruction::Branch | Instruction::Next => 2,
            _ => 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum FunctionPart {
    Defaults,
    KeywordDefaults,
    /// Annotations, and the closure's cells.
    Ignored,
}

/// An instruction or a jump, whose distance is in code units from the next of CPython's instructions.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Do(Instruction),
    Jump(i64),
    JumpIf(bool, i64),
    Next(i64),
}
