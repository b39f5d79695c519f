//! All that differs between CPython's versions: from their bytecode to one instruction set.

use std::sync::OnceLock;

use ruff_python_ast::{CmpOp, Operator, UnaryOp};

use super::instruction::{FunctionPart, Instruction, Step};
use crate::unsupported::Construct;

/// A version of CPython whose bytecode can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u8);

const OLDEST: u8 = 11;
const VERSIONS: usize = 5;

impl Version {
    /// `None` for any but 3.11 to 3.15.
    pub fn new(major: u8, minor: u8) -> Option<Version> {
        (major == 3 && (OLDEST..OLDEST + VERSIONS as u8).contains(&minor)).then_some(Version(minor))
    }

    /// The name that `dis` gives an opcode, or nothing if no supported construct compiles to it.
    pub(super) fn opcode_name(self, opcode: u8) -> &'static str {
        static NAMES: OnceLock<[[&str; 256]; VERSIONS]> = OnceLock::new();
        let by_number = |version: usize| {
            let mut names = [""; 256];
            OPCODES.iter().for_each(|(name, numbers)| names[usize::from(numbers[version])] = name);
            names[0] = "CACHE";
            names
        };
        NAMES.get_or_init(|| std::array::from_fn(by_number))[usize::from(self.0 - OLDEST)][usize::from(opcode)]
    }

    /// The steps that do what `word` does.
    pub(super) fn expand(self, word: Word, is_cell: impl Fn(u32) -> bool, emit: &mut impl FnMut(Step)) {
        use Instruction::*;
        let Word { name, argument, previous, next } = word;
        let (high, low) = (argument >> 4, argument & 15);
        let (forward, backward) = (i64::from(argument), -i64::from(argument));
        let distance = if name.contains("BACKWARD") { backward } else { forward };
        let branch = |when| Some(Step::JumpIf(when, distance));
        // From 3.13 on, a closure's cells are loaded like other locals.
        let load = |slot| if is_cell(slot) { Cell } else { Load(slot) };
        let compare = |at: u32| COMPARISONS.get(at as usize).map_or(Unsupported(Construct::Other), |&op| Compare(op));
        let (instructions, jump): (&[Instruction], _) = match name {
            "NOP" | "RESUME" | "NOT_TAKEN" | "PRECALL" | "MAKE_CELL" | "COPY_FREE_VARS" => (&[], None),
            "JUMP_FORWARD" | "JUMP_BACKWARD" | "JUMP_BACKWARD_NO_INTERRUPT" => (&[], Some(Step::Jump(distance))),
            "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP" => {
                let steps = [Step::Do(Copy(1)), Step::JumpIf(name.contains("TRUE"), forward), Step::Do(Pop)];
                return steps.into_iter().for_each(emit);
            }
            _ if name.starts_with("POP_JUMP") && name.ends_with("NONE") => {
                let test = if name.ends_with("NOT_NONE") { CmpOp::IsNot } else { CmpOp::Is };
                (&[NoneValue, Compare(test)], branch(true))
            }
            _ if name.starts_with("POP_JUMP") => (&[], branch(name.ends_with("TRUE"))),
            // Our step drops the spent iterator itself, as 3.11 does.
            "FOR_ITER" => (&[], Some(Step::Next(forward))),
            "END_FOR" => (&[], None),
            // From 3.15 on, a loop keeps an index above its iterator. A copy of the iterator stands for it.
            "GET_ITER" if self.0 >= 15 && argument == 0 => (&[Iterate, Copy(1)], None),
            "GET_ITER" if self.0 >= 15 => (&[Unsupported(Construct::YieldFrom)], None),
            "POP_ITER" if self.0 >= 15 => (if previous == "END_FOR" { &[Pop] } else { &[Pop, Pop] }, None),
            "POP_TOP" | "POP_ITER" if previous == "END_FOR" && self.0 >= 13 => (&[], None),
            "TO_BOOL" if next.starts_with("POP_JUMP") || next == "UNARY_NOT" => (&[], None),
            "TO_BOOL" => (&[Unary(UnaryOp::Not), Unary(UnaryOp::Not)], None),
            "RETURN_CONST" => (&[Constant(argument), Return], None),
            "LOAD_FAST_LOAD_FAST" | "LOAD_FAST_BORROW_LOAD_FAST_BORROW" => (&[load(high), load(low)], None),
            "STORE_FAST_LOAD_FAST" => (&[Store(high), load(low)], None),
            "STORE_FAST_STORE_FAST" => (&[Store(high), Store(low)], None),
            // Before 3.13 the null lies below, and attributes of an imported module are loaded on top of the global.
            "LOAD_GLOBAL" if argument & 1 == 1 && self.0 < 13 => (&[Null, Global(argument >> 1)], None),
            "LOAD_GLOBAL" if argument & 1 == 1 => (&[Global(argument >> 1), Null], None),
            "LOAD_ATTR" if self.0 >= 12 && argument & 1 == 1 => (&[GetAttr(argument >> 1), Null], None),
            "LOAD_METHOD" => (&[GetAttr(argument), Null], None),
            "BINARY_SLICE" => (&[Slice(2), GetItem], None),
            "STORE_SLICE" => (&[Slice(2), SetItem], None),
            "CALL_FUNCTION_EX" if self.0 < 14 && argument & 1 == 0 => (&[Null, CallSpread], None),
            "MAKE_FUNCTION" if self.0 < 13 => {
                let parts = [8, 4, 2, 1].into_iter().filter(|flag| argument & flag != 0).map(function_part);
                return std::iter::once(MakeFunction).chain(parts).map(Step::Do).for_each(emit);
            }
            _ => (
                &[match name {
                    "POP_TOP" | "POP_ITER" => Pop,
                    "COPY" => Copy(argument),
                    "SWAP" => Swap(argument),
                    "PUSH_NULL" => Null,
                    "LOAD_CONST" | "KW_NAMES" => Constant(argument),
                    "LOAD_SMALL_INT" => SmallInt(argument.into()),
                    "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_FAST_BORROW" => load(argument),
                    "LOAD_CLOSURE" => Cell,
                    "LOAD_DEREF" => Load(argument),
                    "STORE_FAST" | "STORE_DEREF" => Store(argument),
                    "LOAD_GLOBAL" => Global(argument >> 1),
                    "LOAD_ATTR" => GetAttr(if self.0 >= 12 { argument >> 1 } else { argument }),
                    "STORE_ATTR" => SetAttr(argument),
                    "BINARY_SUBSCR" => GetItem,
                    "BINARY_OP" if argument == 26 => GetItem,
                    "STORE_SUBSCR" => SetItem,
                    "BUILD_SLICE" => Slice(argument),
                    "BINARY_OP" => Binary { op: OPERATORS[argument as usize % 13], in_place: argument >= 13 },
                    "UNARY_POSITIVE" => Unary(UnaryOp::UAdd),
                    "CALL_INTRINSIC_1" if argument == 5 => Unary(UnaryOp::UAdd),
                    "UNARY_NEGATIVE" => Unary(UnaryOp::USub),
                    "UNARY_INVERT" => Unary(UnaryOp::Invert),
                    "UNARY_NOT" => Unary(UnaryOp::Not),
                    "COMPARE_OP" => compare(argument >> [0, 4, 5, 5, 5][usize::from(self.0 - OLDEST)]),
                    "IS_OP" => Compare(if argument == 0 { CmpOp::Is } else { CmpOp::IsNot }),
                    "CONTAINS_OP" => Compare(if argument == 0 { CmpOp::In } else { CmpOp::NotIn }),
                    "BUILD_TUPLE" => Tuple(argument),
                    "BUILD_LIST" if argument == 0 && next == "SWAP" => NewList,
                    "BUILD_LIST" => List(argument),
                    "BUILD_SET" => Set(argument),
                    "LOAD_FAST_AND_CLEAR" => Shadow(argument),
                    "LIST_APPEND" if argument > 1 => AppendTo(argument),
                    "SET_ADD" | "MAP_ADD" if argument > 1 => Unsupported(Construct::Comprehension),
                    "LIST_APPEND" | "SET_ADD" => Append { spread: false },
                    "LIST_EXTEND" | "SET_UPDATE" => Append { spread: true },
                    "LIST_TO_TUPLE" => ListToTuple,
                    "CALL_INTRINSIC_1" if argument == 6 => ListToTuple,
                    "BUILD_MAP" => Map(argument),
                    "BUILD_CONST_KEY_MAP" => ConstantKeyMap(argument),
                    "MAP_ADD" => Insert,
                    "UNPACK_SEQUENCE" => Unpack { before: argument, after: None },
                    "UNPACK_EX" => Unpack { before: argument & 255, after: Some(argument >> 8) },
                    "CALL" => Call { count: argument, keywords: previous == "KW_NAMES" },
                    "CALL_KW" => Call { count: argument, keywords: true },
                    "CALL_FUNCTION_EX" => CallSpread,
                    "MAKE_FUNCTION" => MakeFunction,
                    "SET_FUNCTION_ATTRIBUTE" => function_part(argument),
                    "GET_ITER" => Iterate,
                    "RETURN_GENERATOR" => NoneValue,
                    "YIELD_VALUE" => Yield,
                    "RETURN_VALUE" => Return,
                    "RAISE_VARARGS" => Raise(argument),
                    "LOAD_ASSERTION_ERROR" => AssertionError,
                    "LOAD_COMMON_CONSTANT" => common_constant(argument),
                    _ => Unsupported(construct(name)),
                }],
                None,
            ),
        };
        instructions.iter().copied().map(Step::Do).chain(jump).for_each(emit);
    }
}

/// One instruction of CPython's, and the names of its neighbours.
#[derive(Clone, Copy)]
pub(super) struct Word {
    pub(super) name: &'static str,
    pub(super) argument: u32,
    pub(super) previous: &'static str,
    pub(super) next: &'static str,
}

fn function_part(flag: u32) -> Instruction {
    Instruction::SetFunctionPart(match flag {
        1 => FunctionPart::Defaults,
        2 => FunctionPart::KeywordDefaults,
        _ => FunctionPart::Ignored,
    })
}

fn common_constant(position: u32) -> Instruction {
    match position {
        0 => Instruction::AssertionError,
        // Builtins such as `tuple` and `any`, which are tested for where they are called with a generator expression.
        2..=6 => Instruction::Unsupported(Construct::Comprehension),
        7 => Instruction::NoneValue,
        8 => Instruction::EmptyString,
        9 | 10 => Instruction::Bool(position == 9),
        11 => Instruction::SmallInt(-1),
        _ => Instruction::Unsupported(Construct::Other),
    }
}

fn construct(opcode: &str) -> Construct {
    match opcode {
        "BEFORE_WITH" | "LOAD_SPECIAL" => Construct::With,
        "GET_YIELD_FROM_ITER" => Construct::YieldFrom,
        "IMPORT_NAME" => Construct::Import,
        "LOAD_BUILD_CLASS" => Construct::Class,
        "STORE_GLOBAL" => Construct::GlobalStore,
        "DICT_MERGE" => Construct::KeywordSpread,
        "DICT_UPDATE" => Construct::Dict,
        "CONVERT_VALUE" | "BUILD_INTERPOLATION" => Construct::FormatString,
        _ if opcode.starts_with("FORMAT_") => Construct::FormatString,
        _ if opcode.starts_with("DELETE_") => Construct::Del,
        _ if opcode.starts_with("MATCH_") => Construct::Pattern,
        _ => Construct::Other,
    }
}

const COMPARISONS: [CmpOp; 6] = [CmpOp::Lt, CmpOp::LtE, CmpOp::Eq, CmpOp::NotEq, CmpOp::Gt, CmpOp::GtE];

const OPERATORS: [Operator; 13] = {
    use Operator::*;
    [Add, BitAnd, FloorDiv, LShift, MatMult, Mult, Mod, BitOr, Pow, RShift, Sub, Div, BitXor]
};

/// Each opcode's number in 3.11 to 3.15; 0 where that version lacks it.
const OPCODES: &[(&str, [u8; VERSIONS])] = &[
    ("BEFORE_WITH", [53, 53, 2, 0, 0]),
    ("BINARY_OP", [122, 122, 45, 44, 42]),
    ("BINARY_SLICE", [0, 26, 4, 1, 1]),
    ("BINARY_SUBSCR", [25, 25, 5, 0, 0]),
    ("BUILD_CONST_KEY_MAP", [156, 156, 46, 0, 0]),
    ("BUILD_INTERPOLATION", [0, 0, 0, 45, 43]),
    ("BUILD_LIST", [103, 103, 47, 46, 44]),
    ("BUILD_MAP", [105, 105, 48, 47, 45]),
    ("BUILD_SET", [104, 104, 49, 48, 46]),
    ("BUILD_SLICE", [133, 133, 50, 49, 47]),
    ("BUILD_TUPLE", [102, 102, 52, 51, 49]),
    ("CALL", [171, 171, 53, 52, 50]),
    ("CALL_FUNCTION_EX", [142, 142, 54, 4, 4]),
    ("CALL_INTRINSIC_1", [0, 173, 55, 53, 51]),
    ("CALL_KW", [0, 0, 57, 55, 53]),
    ("COMPARE_OP", [107, 107, 58, 56, 54]),
    ("CONTAINS_OP", [118, 118, 59, 57, 55]),
    ("CONVERT_VALUE", [0, 0, 60, 58, 56]),
    ("COPY", [120, 120, 61, 59, 57]),
    ("COPY_FREE_VARS", [149, 149, 62, 60, 58]),
    ("DELETE_ATTR", [96, 96, 63, 61, 59]),
    ("DELETE_DEREF", [139, 139, 64, 62, 60]),
    ("DELETE_FAST", [126, 126, 65, 63, 61]),
    ("DELETE_GLOBAL", [98, 98, 66, 64, 62]),
    ("DELETE_SUBSCR", [61, 61, 9, 8, 8]),
    ("DICT_MERGE", [164, 164, 68, 66, 64]),
    ("DICT_UPDATE", [165, 165, 69, 67, 65]),
    ("END_FOR", [0, 4, 11, 9, 9]),
    ("EXTENDED_ARG", [144, 144, 71, 69, 67]),
    ("FORMAT_SIMPLE", [0, 0, 14, 12, 12]),
    ("FORMAT_VALUE", [155, 155, 0, 0, 0]),
    ("FORMAT_WITH_SPEC", [0, 0, 15, 13, 13]),
    ("FOR_ITER", [93, 93, 72, 70, 68]),
    ("GET_ITER", [68, 68, 19, 16, 70]),
    ("GET_YIELD_FROM_ITER", [69, 69, 21, 19, 0]),
    ("IMPORT_NAME", [108, 108, 75, 73, 72]),
    ("IS_OP", [117, 117, 76, 74, 73]),
    ("JUMP_BACKWARD", [140, 140, 77, 75, 74]),
    ("JUMP_BACKWARD_NO_INTERRUPT", [134, 134, 78, 76, 75]),
    ("JUMP_FORWARD", [110, 110, 79, 77, 76]),
    ("JUMP_IF_FALSE_OR_POP", [111, 0, 0, 0, 0]),
    ("JUMP_IF_TRUE_OR_POP", [112, 0, 0, 0, 0]),
    ("KW_NAMES", [172, 172, 0, 0, 0]),
    ("LIST_APPEND", [145, 145, 80, 78, 77]),
    ("LIST_EXTEND", [162, 162, 81, 79, 78]),
    ("LIST_TO_TUPLE", [82, 0, 0, 0, 0]),
    ("LOAD_ASSERTION_ERROR", [74, 74, 23, 0, 0]),
    ("LOAD_ATTR", [106, 106, 82, 80, 79]),
    ("LOAD_BUILD_CLASS", [71, 71, 24, 21, 19]),
    ("LOAD_CLOSURE", [136, 136, 0, 0, 0]),
    ("LOAD_COMMON_CONSTANT", [0, 0, 0, 81, 80]),
    ("LOAD_CONST", [100, 100, 83, 82, 81]),
    ("LOAD_DEREF", [137, 137, 84, 83, 82]),
    ("LOAD_FAST", [124, 124, 85, 84, 83]),
    ("LOAD_FAST_AND_CLEAR", [0, 143, 86, 85, 84]),
    ("LOAD_FAST_BORROW", [0, 0, 0, 86, 85]),
    ("LOAD_FAST_BORROW_LOAD_FAST_BORROW", [0, 0, 0, 87, 86]),
    ("LOAD_FAST_CHECK", [0, 127, 87, 88, 87]),
    ("LOAD_FAST_LOAD_FAST", [0, 0, 88, 89, 88]),
    ("LOAD_GLOBAL", [116, 116, 91, 92, 91]),
    ("LOAD_METHOD", [160, 0, 0, 0, 0]),
    ("LOAD_SMALL_INT", [0, 0, 0, 94, 93]),
    ("LOAD_SPECIAL", [0, 0, 0, 95, 94]),
    ("MAKE_CELL", [135, 135, 94, 97, 96]),
    ("MAKE_FUNCTION", [132, 132, 26, 23, 21]),
    ("MAP_ADD", [147, 147, 95, 98, 97]),
    ("MATCH_CLASS", [152, 152, 96, 99, 98]),
    ("MATCH_MAPPING", [31, 31, 28, 25, 23]),
    ("MATCH_SEQUENCE", [32, 32, 29, 26, 24]),
    ("NOP", [9, 9, 30, 27, 25]),
    ("NOT_TAKEN", [0, 0, 0, 28, 26]),
    ("POP_ITER", [0, 0, 0, 30, 28]),
    ("POP_JUMP_BACKWARD_IF_FALSE", [175, 0, 0, 0, 0]),
    ("POP_JUMP_BACKWARD_IF_NONE", [174, 0, 0, 0, 0]),
    ("POP_JUMP_BACKWARD_IF_NOT_NONE", [173, 0, 0, 0, 0]),
    ("POP_JUMP_BACKWARD_IF_TRUE", [176, 0, 0, 0, 0]),
    ("POP_JUMP_FORWARD_IF_FALSE", [114, 0, 0, 0, 0]),
    ("POP_JUMP_FORWARD_IF_NONE", [129, 0, 0, 0, 0]),
    ("POP_JUMP_FORWARD_IF_NOT_NONE", [128, 0, 0, 0, 0]),
    ("POP_JUMP_FORWARD_IF_TRUE", [115, 0, 0, 0, 0]),
    ("POP_JUMP_IF_FALSE", [0, 114, 97, 100, 99]),
    ("POP_JUMP_IF_NONE", [0, 129, 98, 101, 100]),
    ("POP_JUMP_IF_NOT_NONE", [0, 128, 99, 102, 101]),
    ("POP_JUMP_IF_TRUE", [0, 115, 100, 103, 102]),
    ("POP_TOP", [1, 1, 32, 31, 29]),
    ("PRECALL", [166, 0, 0, 0, 0]),
    ("PUSH_NULL", [2, 2, 34, 33, 31]),
    ("RAISE_VARARGS", [130, 130, 101, 104, 103]),
    ("RESUME", [151, 151, 149, 128, 128]),
    ("RETURN_CONST", [0, 121, 103, 0, 0]),
    ("RETURN_GENERATOR", [75, 75, 35, 34, 32]),
    ("RETURN_VALUE", [83, 83, 36, 35, 33]),
    ("SET_ADD", [146, 146, 105, 107, 106]),
    ("SET_FUNCTION_ATTRIBUTE", [0, 0, 106, 108, 107]),
    ("SET_UPDATE", [163, 163, 107, 109, 108]),
    ("STORE_ATTR", [95, 95, 108, 110, 109]),
    ("STORE_DEREF", [138, 138, 109, 111, 110]),
    ("STORE_FAST", [125, 125, 110, 112, 111]),
    ("STORE_FAST_LOAD_FAST", [0, 0, 111, 113, 112]),
    ("STORE_FAST_STORE_FAST", [0, 0, 112, 114, 113]),
    ("STORE_GLOBAL", [97, 97, 113, 115, 114]),
    ("STORE_SLICE", [0, 27, 38, 37, 35]),
    ("STORE_SUBSCR", [60, 60, 39, 38, 36]),
    ("SWAP", [99, 99, 115, 117, 116]),
    ("TO_BOOL", [0, 0, 40, 39, 37]),
    ("UNARY_INVERT", [15, 15, 41, 40, 38]),
    ("UNARY_NEGATIVE", [11, 11, 42, 41, 39]),
    ("UNARY_NOT", [12, 12, 43, 42, 40]),
    ("UNARY_POSITIVE", [10, 0, 0, 0, 0]),
    ("UNPACK_EX", [94, 94, 116, 118, 117]),
    ("UNPACK_SEQUENCE", [92, 92, 117, 119, 118]),
    ("YIELD_VALUE", [86, 150, 118, 120, 119]),
];
