//! Parsing ops, blocks and regions, and resolving the names in them.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::cursor::Cursor;
use super::op_parser::{Argument, OpParser};
use crate::label::{Label, UNNAMED_BLOCK, UNNAMED_VALUE};
use crate::{Block, Definition, Diagnostic, Loc, Module, Op, OpDef, Position, Region, Registry, Result, Source};
use crate::{Traits, Type, Value, builtin, nearest_name};

/// How deep regions, attributes and types may nest.
pub const MAX_NESTING: usize = 128;
/// The [category](Diagnostic::category) of the error for an op that is written in a syntax which no dialect declares.
pub const UNKNOWN_SYNTAX: &str = "unknown syntax";
/// A larger table of names is slow to clear for each small function.
const SPARE_NAMES: usize = 512;

#[derive(Clone, Debug, Default)]
pub struct ParseOptions {
    pub(super) allow_unregistered: bool,
    range: Option<Range<usize>>,
}

impl ParseOptions {
    /// Keeps ops and types that no dialect declares, as opaque ones.
    pub fn allow_unregistered(mut self, allow: bool) -> ParseOptions {
        self.allow_unregistered = allow;
        self
    }

    /// Reads only these bytes of the source.
    pub fn range(mut self, bytes: Range<usize>) -> ParseOptions {
        self.range = Some(bytes);
        self
    }
}

/// Parses and verifies a module. Text that is not one `module` is put inside one.
pub fn parse(source: &Arc<Source>, registry: &Arc<Registry>, options: &ParseOptions) -> Result<Module> {
    let range = options.range.clone().unwrap_or(0..source.text().unwrap_or_default().len());
    let mut parser = new_parser(source, range, registry, options);
    parser.top_level()?;
    let Parser { mut module, relocated, .. } = parser;
    module.values_read = Some(module.values.len());
    let body = module.body();
    let first = module.ops(body).next();
    if let Some(only) = first.filter(|&op| module.next_op(op).is_none() && module.is(op, &builtin::MODULE)) {
        module.unlink_op(only);
        module.root = only;
    }
    // Faults are reported where they stand in this text, so ops get their own locations afterwards.
    if let Err(error) = crate::verify(&module, module.root()) {
        if !(options.allow_unregistered && keep_opaque(&mut module)) {
            return Err(error);
        }
        crate::verify(&module, module.root())?;
    }
    for (op, loc) in relocated {
        module.ops[op.index()].loc = loc;
    }
    Ok(module)
}

/// Parses one attribute or type. Those of unknown dialects are kept as opaque ones.
pub fn parse_attribute(text: &str, registry: &Arc<Registry>) -> Result<crate::Attr> {
    let (source, options) = (Source::new("<attribute>", text), ParseOptions::default().allow_unregistered(true));
    let mut parser = new_parser(&source, 0..text.len(), registry, &options);
    let attr = parser.contained(Parser::attr)?;
    if parser.cursor.byte().is_none() { Ok(attr) } else { Err(parser.cursor.expected("the end of the attribute")) }
}

fn new_parser<'s>(
    source: &'s Arc<Source>,
    range: Range<usize>,
    registry: &Arc<Registry>,
    options: &'s ParseOptions,
) -> Parser<'s> {
    Parser {
        cursor: Cursor::new(source, range),
        options,
        module: Module::new(registry.clone()),
        scopes: vec![ValueScope::default()],
        spare_scope: ValueScope::default(),
        blocks: vec![],
        aliases: FxHashMap::default(),
        looked_ahead: false,
        alias_bytes: 0,
        files: FxHashMap::default(),
        relocated: vec![],
        carried_name: None,
        opaque_type: None,
        in_container: false,
        depth: 0,
    }
}

/// An open dialect declares only the uses of an op that we make, so any other use is as unknown as its other ops are.
fn keep_opaque(module: &mut Module) -> bool {
    let mut ops = module.walk(module.root());
    let is_open = |op| module.registry().dialect(module.def(op).dialect()).is_some_and(|dialect| dialect.open);
    ops.retain(|&op| is_open(op) && crate::verify::declared(module, op).is_err());
    ops.iter().for_each(|&op| module.ops[op.index()].def = OpDef::unregistered(module.def(op).name));
    !ops.is_empty()
}

pub(super) struct Parser<'s> {
    pub(super) cursor: Cursor<'s>,
    pub(super) options: &'s ParseOptions,
    pub(super) module: Module,
    scopes: Vec<ValueScope<'s>>,
    /// An empty one whose tables have already grown.
    spare_scope: ValueScope<'s>,
    blocks: Vec<BlockScope<'s>>,
    /// Where the value of each alias starts.
    pub(super) aliases: FxHashMap<&'s str, usize>,
    pub(super) looked_ahead: bool,
    pub(super) alias_bytes: usize,
    pub(super) files: FxHashMap<String, Arc<Source>>,
    relocated: Vec<(Op, Loc)>,
    /// The name of a value that the last location held, without its `%`.
    pub(super) carried_name: Option<String>,
    /// The type that the last opaque attribute ended in.
    pub(super) opaque_type: Option<Type>,
    /// Whether an attribute that is read now stands apart from any op's own syntax.
    pub(super) in_container: bool,
    depth: usize,
}

/// `%name#number`
type ValueName<'s> = (&'s str, u32);

/// The values of one isolated region.
#[derive(Default)]
struct ValueScope<'s> {
    defined: IndexMap<ValueName<'s>, Value, FxBuildHasher>,
    /// Stand-ins for values used before their definitions, and where each was first used.
    awaited: FxHashMap<ValueName<'s>, (Value, Loc)>,
}

struct BlockScope<'s> {
    region: Region,
    /// Each block, and where it was first named.
    named: IndexMap<&'s str, (Block, Loc), FxBuildHasher>,
}

/// The type of a stand-in whose uses have not stated one.
pub(super) const UNSTATED: Type = Type::Plain(&"<unstated>");

impl<'s> Parser<'s> {
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            let message = format!("the text nests more than {MAX_NESTING} levels deep");
            return Err(self.cursor.error_since(self.cursor.offset(), message));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn top_level(&mut self) -> Result<()> {
        let body = self.module.body();
        self.blocks.push(BlockScope { region: self.module.region_of(body), named: IndexMap::default() });
        while let Some(byte) = self.cursor.byte() {
            if matches!(byte, b'#' | b'!') {
                let name = self.cursor.signed_name(byte, "an alias name")?;
                self.cursor.expect("=")?;
                let definition = self.cursor.offset();
                if self.trailing_loc()?.is_none() {
                    self.contained(Self::attr)?;
                }
                self.aliases.insert(name, definition);
            } else if self.cursor.peek("{-#") {
                let resources = super::metadata::dialect_resources(&mut self.cursor)?;
                self.module.resources.extend(resources.into_iter().map(Arc::from));
            } else {
                self.op(body)?;
            }
        }
        self.close_blocks()?;
        self.close_values()
    }

    fn op(&mut self, block: Block) -> Result<()> {
        let mut names: SmallVec<[(&str, u32, usize); 2]> = SmallVec::new();
        if self.cursor.peek("%") {
            while names.is_empty() || self.cursor.eat(",") {
                let at = self.cursor.offset();
                let name = self.cursor.signed_name(b'%', "a value name")?;
                names.push((name, if self.cursor.eat(":") { self.cursor.count()? } else { 1 }, at));
            }
            self.cursor.expect("=")?;
        }
        let name_start = self.cursor.offset();
        let generic = self.cursor.peek("\"");
        let def = self.op_name(generic)?;
        let op = self.module.new_op(def, self.cursor.loc_since(name_start));
        self.module.link_op(op, Position::End(block));
        let types = OpParser::new(self, op).parse(generic)?;
        let bound: u64 = names.iter().map(|(_, count, _)| u64::from(*count)).sum();
        if !names.is_empty() && bound != types.len() as u64 {
            let message = format!("'{}' gives {} results, but {bound} are named", def.name, types.len());
            return Err(Diagnostic::error(self.module.loc(op), message));
        }
        let mut names = names.iter().flat_map(|&(name, count, at)| (0..count).map(move |number| ((name, number), at)));
        for ty in types {
            let result = self.define(names.next(), ty, Definition::Result(op), block)?;
            self.module.ops[op.index()].results.push(result);
        }
        if let Some(loc) = self.trailing_loc()? {
            self.relocated.push((op, loc));
            if let (Some(name), Some(&result)) = (self.carried_name.take(), self.module.results(op).first()) {
                self.rename(result, &name, block);
            }
        }
        Ok(())
    }

    fn rename(&mut self, value: Value, name: &str, block: Block) {
        let label = self.module.labels.parse(name, UNNAMED_VALUE);
        self.module.labels.reserve(self.module.scope(block), label);
        self.module.values[value.index()].label = label;
    }

    fn op_name(&mut self, generic: bool) -> Result<&'static OpDef> {
        let start = self.cursor.offset();
        let name = self.cursor.identifier("an operation")?;
        let registry = self.module.registry();
        let implied = || ["func", "builtin"].iter().find_map(|dialect| registry.op(&format!("{dialect}.{name}")));
        let found = if generic || name.contains('.') { registry.op(&name) } else { implied() };
        if let Some(def) = found.filter(|def| generic || def.syntax.is_some() || def.custom_syntax.is_some()) {
            return Ok(def);
        }
        let dialect = name.split_once('.').and_then(|(dialect, _)| registry.dialect(dialect));
        let tolerated = self.options.allow_unregistered || dialect.is_some_and(|dialect| dialect.open);
        let message = match found {
            Some(_) => format!("'{name}' can only be written in generic form"),
            None if generic && tolerated && !name.is_empty() => return Ok(OpDef::unregistered(&name)),
            None => {
                let known = registry.dialects().flat_map(|dialect| dialect.ops).map(|op| op.name);
                match nearest_name(&name, known) {
                    _ if dialect.is_some_and(|dialect| dialect.open) => {
                        format!("'{name}' is not declared, so it can only be written in generic form")
                    }
                    Some(nearest) if dialect.is_some() => format!("unknown op '{name}'; did you mean '{nearest}'?"),
                    _ if generic => format!("unregistered op '{name}'; --allow-unregistered-dialect keeps it opaque"),
                    _ => format!("unknown op '{name}'; an unregistered op can only be written in generic form"),
                }
            }
        };
        let error = self.cursor.error_since(start, message);
        Err(if generic { error } else { error.with_category(UNKNOWN_SYNTAX) })
    }

    fn scope(&mut self) -> &mut ValueScope<'s> {
        self.scopes.last_mut().expect("the top level is a scope")
    }

    /// Makes a value, under a name that stands at some offset if it has one.
    fn define(
        &mut self,
        name: Option<(ValueName<'s>, usize)>,
        ty: Type,
        definition: Definition,
        block: Block,
    ) -> Result<Value> {
        let scope = self.module.scope(block);
        let Some((name, at)) = name else {
            let label = self.module.labels.fresh(scope, UNNAMED_VALUE);
            return Ok(self.module.new_value(ty, definition, label));
        };
        let label = self.module.labels.parse(&name.0[1..], UNNAMED_VALUE);
        self.module.labels.reserve(scope, label);
        let value = self.module.new_value(ty, definition, label);
        if self.scope().defined.insert(name, value).is_some() {
            self.cursor.seek(at + name.0.len());
            return Err(self.cursor.error_since(at, format!("redefinition of SSA value '{}'", name.0)));
        }
        if let Some((stand_in, used_at)) = self.scope().awaited.remove(&name) {
            let stated = self.module.ty(stand_in);
            if stated != UNSTATED && stated != ty {
                return Err(Diagnostic::error(
                    &used_at,
                    format!("'{}' is used as '{stated}', but has type '{ty}'", name.0),
                ));
            }
            while let Some(&used) = self.module.uses(stand_in).last() {
                self.module.write_operand(used.op, used.position as usize, value);
            }
        }
        Ok(value)
    }

    pub(super) fn value(&mut self, user: Op) -> Result<Value> {
        let start = self.cursor.offset();
        let name = self.cursor.signed_name(b'%', "a value")?;
        let name = (name, if self.cursor.is_adjacent() && self.cursor.eat("#") { self.cursor.count()? } else { 0 });
        let scope = self.scope();
        if let Some(&value) = scope.defined.get(&name).or_else(|| Some(&scope.awaited.get(&name)?.0)) {
            return Ok(value);
        }
        let stand_in =
            self.module.new_value(UNSTATED, Definition::Result(user), Label { stem: UNNAMED_VALUE, number: 0 });
        let loc = self.cursor.loc_since(start);
        self.scope().awaited.insert(name, (stand_in, loc));
        Ok(stand_in)
    }

    pub(super) fn block(&mut self) -> Result<Block> {
        let start = self.cursor.offset();
        let name = self.cursor.signed_name(b'^', "a block name")?;
        let scope = self.blocks.last_mut().expect("the top level has blocks");
        let entry = scope.named.entry(name).or_insert_with(|| {
            let label = self.module.labels.parse(&name[1..], UNNAMED_BLOCK);
            let scope = self.module.regions[scope.region.index()].scope;
            self.module.labels.reserve(scope, label);
            (self.module.new_block(scope, label), self.cursor.loc_since(start))
        });
        Ok(entry.0)
    }

    /// `%name: type`
    pub(super) fn untyped_argument(&mut self) -> Result<Argument> {
        let start = self.cursor.offset();
        let name = start..start + self.cursor.signed_name(b'%', "an argument name")?.len();
        Ok(Argument { name, ty: UNSTATED, carried_name: None })
    }

    pub(super) fn argument(&mut self) -> Result<Argument> {
        let argument = self.untyped_argument()?;
        self.cursor.expect(":")?;
        Ok(Argument { ty: self.ty()?, ..argument })
    }

    fn add_arguments(&mut self, block: Block, arguments: Vec<Argument>) -> Result<()> {
        for Argument { name, ty, carried_name } in arguments {
            let text = &self.cursor.since(name.start)[..name.len()];
            let value = self.define(Some(((text, 0), name.start)), ty, Definition::Argument(block), block)?;
            self.module.blocks[block.index()].arguments.push(value);
            if let Some(name) = carried_name {
                self.rename(value, &name, block);
            }
        }
        Ok(())
    }

    /// `{ blocks }`, where `arguments` are those of the entry block if the op's syntax has declared them.
    pub(super) fn region(&mut self, op: Op, arguments: Vec<Argument>) -> Result<()> {
        self.cursor.expect("{")?;
        let region = self.module.new_region(op);
        let isolated = self.module.has(op, Traits::ISOLATED);
        if isolated {
            self.scopes.push(std::mem::take(&mut self.spare_scope));
        }
        let outer_values = self.scope().defined.len();
        self.blocks.push(BlockScope { region, named: IndexMap::default() });
        let mut current = None;
        let starts_with_ops =
            !self.cursor.peek("^") && (!self.cursor.peek("}") || self.module.has(op, Traits::SYMBOL_TABLE));
        if starts_with_ops || !arguments.is_empty() {
            let entry = *current.insert(self.module.append_new_block(region));
            self.add_arguments(entry, arguments)?;
        }
        while !self.cursor.eat("}") {
            match current {
                _ if self.cursor.byte().is_none() => return Err(self.cursor.expected("'}'")),
                Some(block) if !self.cursor.peek("^") => self.nested(|parser| parser.op(block))?,
                _ => current = Some(self.block_header(region)?),
            }
        }
        self.close_blocks()?;
        if isolated {
            return self.close_values();
        }
        self.scope().defined.truncate(outer_values);
        Ok(())
    }

    fn block_header(&mut self, region: Region) -> Result<Block> {
        let start = self.cursor.offset();
        let block = self.block()?;
        if !self.module.is_block_erased(block) {
            return Err(self
                .cursor
                .error_since(start, format!("redefinition of block '{}'", self.cursor.since(start))));
        }
        self.module.link_block(block, region, None);
        if self.cursor.eat("(") {
            let arguments = self.list(")", |parser| {
                let argument = parser.argument()?;
                parser.trailing_loc()?;
                Ok(Argument { carried_name: parser.carried_name.take(), ..argument })
            })?;
            self.add_arguments(block, arguments)?;
        }
        self.cursor.expect(":")?;
        Ok(block)
    }

    fn close_blocks(&mut self) -> Result<()> {
        let named = self.blocks.pop().map(|scope| scope.named).unwrap_or_default();
        match named.into_iter().find(|(_, (block, _))| self.module.is_block_erased(*block)) {
            Some((name, (_, loc))) => Err(Diagnostic::error(&loc, format!("reference to an undefined block '{name}'"))),
            None => Ok(()),
        }
    }

    fn close_values(&mut self) -> Result<()> {
        self.spare_scope = self.scopes.pop().unwrap_or_default();
        self.spare_scope.defined.clear();
        self.spare_scope.defined.shrink_to(SPARE_NAMES);
        let awaited = std::mem::take(&mut self.spare_scope.awaited);
        match awaited.into_iter().min_by_key(|(_, (value, _))| *value) {
            Some(((name, _), (_, loc))) => {
                Err(Diagnostic::error(&loc, format!("use of undeclared SSA value '{name}'")))
            }
            None => Ok(()),
        }
    }
}
