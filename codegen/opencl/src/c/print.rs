//! Prints statements, and declares each variable in the smallest scope that holds all its uses.

use std::fmt::Write;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{Counter, Names, Statement};

/// The statements that hold a use, from the outermost in, each with the body that it lies in. Addresses identify them.
type Path = Vec<(*const Statement, *const Statement)>;

struct Printer<'a> {
    names: &'a Names,
    /// The variables to declare just before a statement.
    declarations: FxHashMap<*const Statement, Vec<&'a str>>,
    text: String,
}

pub(crate) fn print_body(body: &[Statement], names: &Names) -> String {
    let mut homes = IndexMap::new();
    find_homes(body, names, &mut vec![], &mut homes);
    let mut printer = Printer { names, declarations: FxHashMap::default(), text: String::new() };
    for (name, path) in homes {
        printer.declarations.entry(path[path.len() - 1].1).or_default().push(name);
    }
    printer.body(body, 1);
    printer.text
}

/// Finds the first statement that mentions each variable, in the innermost body that holds all of them.
fn find_homes<'a>(body: &'a [Statement], names: &Names, path: &mut Path, homes: &mut IndexMap<&'a str, Path>) {
    for statement in body {
        path.push((body.as_ptr(), statement));
        for name in statement.mentions().filter(|name| names.type_of(name).is_some()) {
            let home = homes.entry(name).or_insert_with(|| path.clone());
            let shared = home.iter().zip(&*path).take_while(|(first, now)| first.0 == now.0).count();
            home.truncate(shared);
        }
        statement.bodies().for_each(|inner| find_homes(inner, names, path, homes));
        path.pop();
    }
}

impl Printer<'_> {
    fn line(&mut self, depth: usize, text: &str) {
        _ = writeln!(self.text, "{:width$}{text}", "", width = 4 * depth);
    }

    fn declaration(&self, name: &str) -> String {
        let ty = self.names.type_of(name).unwrap_or_default();
        format!("{ty}{}{name}", if ty.ends_with('*') { "" } else { " " })
    }

    fn body(&mut self, body: &[Statement], depth: usize) {
        for statement in body {
            let mut declared = self.declarations.remove(&std::ptr::from_ref(statement)).unwrap_or_default();
            let count = declared.len();
            let assigned = match statement {
                Statement::Assign { name, .. } | Statement::For(Counter { name, .. }, ..) => name.as_str(),
                _ => "",
            };
            declared.retain(|&new| new != assigned);
            let left = if declared.len() < count { self.declaration(assigned) } else { assigned.to_owned() };
            declared.iter().for_each(|name| self.line(depth, &format!("{};", self.declaration(name))));
            match statement {
                Statement::Assign { value, .. } => self.line(depth, &format!("{left} = {value};")),
                Statement::Do(text) => self.line(depth, &format!("{text};")),
                Statement::If(..) => self.branches("if", statement, depth),
                Statement::While(test, inner) => {
                    self.repeat(&format!("while ({})", test.as_ref().map_or("true", |it| &it.holds)), inner, depth);
                }
                Statement::For(Counter { start, step, .. }, test, inner) => {
                    self.repeat(&format!("for ({left} = {start}; {}; {step})", test.holds), inner, depth);
                }
                Statement::Wait(_) => unreachable!("each wait has been given code"),
                Statement::Break => self.line(depth, "break;"),
                Statement::Continue => self.line(depth, "continue;"),
                Statement::Return => self.line(depth, "return;"),
            }
        }
    }

    fn repeat(&mut self, head: &str, body: &[Statement], depth: usize) {
        self.line(depth, &format!("{head} {{"));
        self.body(body, depth + 1);
        self.line(depth, "}");
    }

    fn branches(&mut self, opening: &str, statement: &Statement, depth: usize) {
        let Statement::If(condition, then, otherwise) = statement else { return };
        self.line(depth, &format!("{opening} ({}) {{", condition.holds));
        self.body(then, depth + 1);
        match &otherwise[..] {
            [next @ Statement::If(..)] if !self.declarations.contains_key(&std::ptr::from_ref(next)) => {
                return self.branches("} else if", next, depth);
            }
            [] => {}
            _ => {
                self.line(depth, "} else {");
                self.body(otherwise, depth + 1);
            }
        }
        self.line(depth, "}");
    }
}
