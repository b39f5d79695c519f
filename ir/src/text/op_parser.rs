//! Parsing what follows an op's name: generic form, and the pieces that templates and custom syntaxes are made of.

use smallvec::SmallVec;

use super::parser::{Parser, UNSTATED};
use crate::intern::intern;
use crate::rewrite::infer_results;
use crate::{Attr, AttrKind, Block, Diagnostic, Op, OpDef, Position, Result, Traits, Type, Value};

/// How generic form divides operands among successors.
pub(super) const SEGMENTS: &str = "operandSegmentSizes";
/// Stands for the name of an undeclared op's properties, where they are one attribute that is no dictionary.
pub(super) const WHOLE_PROPERTY: &str = "<properties>";

/// A named argument of a region's entry block.
pub struct Argument {
    pub(super) name: std::ops::Range<usize>,
    pub(super) ty: Type,
    pub(super) carried_name: Option<String>,
}

impl Argument {
    pub fn ty(&self) -> Type {
        self.ty
    }

    pub fn set_type(&mut self, ty: Type) {
        self.ty = ty;
    }
}

/// Reads one op, and fills it in.
pub struct OpParser<'p, 's> {
    pub(super) parser: &'p mut Parser<'s>,
    op: Op,
    pub(super) results: Option<SmallVec<[Type; 2]>>,
}

impl<'p, 's> OpParser<'p, 's> {
    pub(super) fn new(parser: &'p mut Parser<'s>, op: Op) -> Self {
        OpParser { parser, op, results: None }
    }

    pub(super) fn def(&self) -> &'static OpDef {
        self.parser.module.def(self.op)
    }

    /// Returns the result types.
    pub(super) fn parse(mut self, generic: bool) -> Result<SmallVec<[Type; 2]>> {
        match self.def().custom_syntax {
            _ if generic => self.generic()?,
            Some((parse, _)) => parse(&mut self)?,
            None => self.template()?,
        }
        if self.def().has(Traits::ELEMENTWISE) {
            let module = &mut self.parser.module;
            let operands: SmallVec<[Type; 4]> = module.operands(self.op).iter().map(|&it| module.ty(it)).collect();
            let form = module.def(self.op).form_for(&operands, self.results.as_deref().unwrap_or_default());
            module.ops[self.op.index()].def = form;
        }
        let module = &self.parser.module;
        let ty = |value| Some(module.ty(value)).filter(|&ty| ty != UNSTATED);
        let inferred = || infer_results(module.def(self.op), module.operands(self.op), ty);
        let results = self.results.clone().or_else(inferred);
        results.ok_or_else(|| self.op_error("has no result for these operands"))
    }

    fn generic(&mut self) -> Result<()> {
        self.expect("(")?;
        let operands = self.parser.list(")", |parser| parser.value(self.op))?;
        self.add_operands(&operands);
        let successors = if self.eat("[") { self.parser.list("]", Parser::block)? } else { vec![] };
        if self.eat("<") {
            if self.def().registered || self.peek("{") {
                self.attrs(true)?;
            } else {
                let whole = self.attr()?;
                self.store_attr(WHOLE_PROPERTY, whole, true);
            }
            self.expect(">")?;
        }
        if self.eat("(") {
            self.parser.list(")", |parser| parser.region(self.op, vec![]))?;
        }
        self.attr_dict()?;
        self.expect(":")?;
        self.signature(&operands)?;
        self.divide_among(&successors)
    }

    fn divide_among(&mut self, successors: &[Block]) -> Result<()> {
        let (def, op) = (self.def(), self.op);
        let passed = self.parser.module.all_operands(op).len().saturating_sub(def.operands.len());
        let counts = match successors.len() {
            _ if !def.registered => vec![0; successors.len()],
            0 => vec![],
            1 if def.more_successors.is_none() => vec![passed],
            _ => {
                let mut sizes = Vec::from_iter(self.take_sizes(SEGMENTS).into_iter().skip(def.operands.len()));
                if let Some(segments) = def.more_successors {
                    sizes.pop();
                    sizes.extend(self.take_sizes(segments));
                }
                if sizes.len() != successors.len() || sizes.iter().sum::<usize>() != passed {
                    return Err(self.op_error(&format!("needs an '{SEGMENTS}' that matches its operands")));
                }
                sizes
            }
        };
        for (&block, count) in successors.iter().zip(counts) {
            self.parser.module.push_successor(op, block, count);
        }
        Ok(())
    }

    /// Takes away an attribute that holds an `array<i32: ...>`, and gives its numbers.
    fn take_sizes(&mut self, name: &str) -> Vec<usize> {
        let stated = self.parser.module.attr(self.op, name).map(Attr::to_string).unwrap_or_default();
        self.parser.module.ops[self.op.index()].attrs.retain(|attr| attr.name != name);
        let sizes = stated.trim_start_matches("array<i32:").trim_end_matches('>').split(',');
        sizes.map_while(|size| size.trim().parse::<u32>().ok().map(|size| size as usize)).collect()
    }

    /// An error about the op, at its name.
    pub fn op_error(&self, message: &str) -> Diagnostic {
        Diagnostic::error(self.parser.module.loc(self.op), format!("'{}' op {message}", self.def().name))
    }

    /// Whether this punctuation or word comes next.
    pub fn peek(&self, token: &str) -> bool {
        self.parser.cursor.peek(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.parser.cursor.eat(token)
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        self.parser.cursor.expect(token)
    }

    pub fn ty(&mut self) -> Result<Type> {
        self.parser.ty()
    }

    pub fn attr(&mut self) -> Result<Attr> {
        self.parser.attr()
    }

    /// An attribute and its type, if it has one. That may be a constant that is kept as text, such as a `dense<...>`.
    pub fn typed_attr(&mut self) -> Result<(Attr, Option<Type>)> {
        self.parser.opaque_type = None;
        let attr = self.attr()?;
        let ty = if let Attr::Opaque(_) = attr { self.parser.opaque_type } else { attr.ty() };
        Ok((attr, ty))
    }

    /// An integer without a type.
    pub fn integer(&mut self) -> Result<i128> {
        let (start, sign) = (self.parser.cursor.offset(), if self.eat("-") { -1 } else { 1 });
        let digits = self.parser.cursor.number()?;
        let magnitude = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| i128::from_str_radix(hex, 16));
        let magnitude =
            magnitude.map_err(|_| self.parser.cursor.error_since(start, "expected an integer of up to 128 bits"));
        Ok(sign * magnitude?)
    }

    /// `@name`
    pub fn symbol(&mut self) -> Result<String> {
        Ok(self.parser.symbol()?.into_owned())
    }

    /// `%name: type`
    pub fn argument(&mut self) -> Result<Argument> {
        self.parser.argument()
    }

    /// `%name`, whose type the caller sets.
    pub fn untyped_argument(&mut self) -> Result<Argument> {
        self.parser.untyped_argument()
    }

    /// One type, or any number in parentheses.
    pub fn result_types(&mut self) -> Result<Vec<Type>> {
        self.parser.result_types()
    }

    /// Skips a `loc(...)` on something that keeps none.
    pub fn skip_loc(&mut self) -> Result<()> {
        self.parser.trailing_loc().map(drop)
    }

    /// One or more values with commas between them, or none. They are not yet operands.
    pub fn values(&mut self) -> Result<SmallVec<[Value; 4]>> {
        let mut values = SmallVec::new();
        while self.peek("%") {
            values.push(self.value()?);
            // A comma before something else belongs to what follows.
            let after = self.parser.cursor.offset();
            if !(self.eat(",") && self.peek("%")) {
                self.parser.cursor.seek(after);
                break;
            }
        }
        Ok(values)
    }

    pub fn value(&mut self) -> Result<Value> {
        self.parser.value(self.op)
    }

    /// Reads a type for each of `values`, and checks it.
    pub fn types_of(&mut self, values: &[Value]) -> Result<()> {
        for (position, &value) in values.iter().enumerate() {
            if position > 0 {
                self.expect(",")?;
            }
            let ty = self.ty()?;
            self.state_type(value, ty)?;
        }
        Ok(())
    }

    /// Checks that `value` has type `ty`, now or when it is defined.
    pub fn state_type(&mut self, value: Value, ty: Type) -> Result<()> {
        match self.parser.module.ty(value) {
            UNSTATED => self.parser.module.values[value.index()].ty = ty,
            found if found != ty => return Err(self.op_error(&format!("uses a value of type '{found}' as '{ty}'"))),
            _ => {}
        }
        Ok(())
    }

    /// `(operand types) -> result types`
    pub(super) fn signature(&mut self, operands: &[Value]) -> Result<()> {
        self.expect("(")?;
        let inputs = self.parser.list(")", Parser::ty)?;
        if inputs.len() != operands.len() {
            return Err(self.op_error(&format!("has {} operands, but {} operand types", operands.len(), inputs.len())));
        }
        operands.iter().zip(inputs).try_for_each(|(&value, ty)| self.state_type(value, ty))?;
        self.expect("->")?;
        self.results = Some(self.parser.result_types()?.into());
        Ok(())
    }

    pub fn add_operands(&mut self, values: &[Value]) {
        let end = self.parser.module.all_operands(self.op).len();
        self.parser.module.splice_operands(self.op, end..end, values);
    }

    pub fn add_result(&mut self, ty: Type) {
        self.results.get_or_insert_default().push(ty);
    }

    pub fn set_results(&mut self, types: &[Type]) {
        self.results = Some(types.into());
    }

    /// `^block(values : types)`, which follows all of the op's own operands.
    pub fn successor(&mut self) -> Result<()> {
        let block = self.parser.block()?;
        let mut passed = SmallVec::new();
        if self.eat("(") {
            passed = self.values()?;
            if !passed.is_empty() {
                self.expect(":")?;
                self.types_of(&passed)?;
            }
            self.expect(")")?;
        }
        self.add_operands(&passed);
        self.parser.module.push_successor(self.op, block, passed.len());
        Ok(())
    }

    /// `{ blocks }`, with `arguments` for the entry block.
    pub fn region(&mut self, arguments: Vec<Argument>) -> Result<()> {
        self.parser.region(self.op, arguments)
    }

    /// As [`OpParser::region`], for one block whose `terminator` may be left out if it has no operands.
    pub fn region_ending_in(&mut self, arguments: Vec<Argument>, terminator: &'static OpDef) -> Result<()> {
        self.region(arguments)?;
        let module = &mut self.parser.module;
        let region = *module.regions(self.op).last().expect("it was just read");
        let last = module.blocks(region).last();
        let block = last.unwrap_or_else(|| module.append_new_block(region));
        let ends = |last| module.has(last, Traits::TERMINATOR) && !module.has(last, Traits::EXITS);
        if !module.last_op(block).is_some_and(ends) {
            let end = module.new_op(terminator, module.loc(self.op).clone());
            module.link_op(end, Position::End(block));
        }
        Ok(())
    }

    pub fn add_empty_region(&mut self) {
        self.parser.module.new_region(self.op);
    }

    pub fn set_attr(&mut self, name: &'static str, value: impl Into<Attr>) {
        self.store_attr(name, value.into(), false);
    }

    fn store_attr(&mut self, name: &'static str, value: Attr, property: bool) {
        // MLIR's generic form spells out empty flags; dropping them keeps equal ops equal.
        let declared = self.def().attrs.iter().find(|attr| attr.name == name);
        let is_flags = declared.is_some_and(|attr| matches!(attr.kind, AttrKind::Flags(..)));
        if !(is_flags && matches!(&value, Attr::Opaque(text) if text.ends_with("<none>"))) {
            self.parser.module.write_attr(self.op, name, value, property);
        }
    }

    /// `{name = value, ...}`, if it comes next.
    pub fn attr_dict(&mut self) -> Result<()> {
        if self.peek("{") && !self.peek("{-#") { self.attrs(false) } else { Ok(()) }
    }

    fn attrs(&mut self, properties: bool) -> Result<()> {
        for (name, value) in self.parser.dict()? {
            let declared = self.def().attrs.iter().find(|attr| attr.name == name);
            self.store_attr(declared.map_or_else(|| intern(&name), |attr| attr.name), value, properties);
        }
        Ok(())
    }
}
