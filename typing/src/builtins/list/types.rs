//! The types of lists. `[]` says nothing of its items, so a list's type names the *sites* in the program that may have made
//! it, and whatever is put in a list widens the item type of those. Inference starts again until none widens.

use std::sync::Arc;

use indexmap::IndexMap;
use keelback_dialects::{ArrayTy, Const, Layout, Scalar, Ty};
use keelback_ir::{Diagnostic, Result};
use rustc_hash::FxBuildHasher;

use crate::builtins::{array::plain_parts, kind, types};

/// What a list's type says.
pub(in crate::builtins) struct ListTy {
    /// `None` until something is put in it.
    pub(super) item: Option<Ty>,
    pub(super) sites: Vec<usize>,
}

impl ListTy {
    pub(in crate::builtins) fn of(ty: &Ty) -> Option<ListTy> {
        let Ty::Object(kind::LIST, members) = ty else { return None };
        let item = if let Ty::Const(Const::Type(item)) = &members[0] { Some((**item).clone()) } else { None };
        let sites = members[1].items()?.iter().filter_map(|site| site.as_const()?.as_int()?.try_into().ok());
        Some(ListTy { item, sites: sites.collect() })
    }

    pub(super) fn ty(&self) -> Ty {
        let item = self.item.clone().map_or(Ty::None, |item| Ty::Const(Const::of_type(item)));
        let sites = Ty::tuple(self.sites.iter().map(|&site| Ty::Const(Const::Int(site as i128))));
        Ty::Object(kind::LIST, [item, sites, Ty::Pointer(Arc::new(Scalar::U8.into())), length_type().into()].into())
    }

    pub(in crate::builtins) fn join(self, other: ListTy) -> Option<Ty> {
        let mut sites = [self.sites, other.sites].concat();
        sites.sort_unstable();
        sites.dedup();
        Some(ListTy { item: join_items(self.item.as_ref(), other.item.as_ref()).ok()?, sites }.ty())
    }
}

pub(super) fn length_type() -> ArrayTy {
    ArrayTy::new(Ty::I64, 0, Layout::C)
}

fn join_items(a: Option<&Ty>, b: Option<&Ty>) -> Result<Option<Ty>> {
    let (Some(a), Some(b)) = (a, b) else { return Ok(a.or(b).cloned()) };
    types::join(a, b).map(Some).ok_or_else(|| Diagnostic::plain(format!("a list cannot hold both {a} and {b}")))
}

fn is_item(ty: &Ty) -> bool {
    ty.items().map_or(plain_parts(ty).is_ok(), |items| items.iter().all(is_item))
}

/// A step of a function, for one set of argument types.
type Site = (Arc<str>, Vec<Ty>, usize);

/// The item type of each site so far.
#[derive(Default)]
pub(crate) struct ListTypes {
    items: IndexMap<Site, Option<Ty>, FxBuildHasher>,
    /// The function that is being typed or written, and the number of its step.
    pub(crate) function: Option<(Arc<str>, Vec<Ty>)>,
    pub(crate) step: usize,
    /// Whether a list may have been given a type that is too narrow by now.
    pub(crate) has_widened: bool,
}

impl ListTypes {
    /// The type of a list that the present step makes, and puts these in.
    pub(super) fn make(&mut self, items: &[Ty]) -> Result<ListTy> {
        let (function, arguments) = self.function.clone().unwrap_or_default();
        let entry = self.items.entry((function, arguments.iter().map(without_sites).collect(), self.step));
        let (sites, is_new) = (vec![entry.index()], matches!(entry, indexmap::map::Entry::Vacant(_)));
        let (mut item, had_widened) = (entry.or_default().clone(), self.has_widened);
        for given in items {
            item = self.widen(&sites, given)?;
        }
        self.has_widened = had_widened || self.has_widened && !is_new;
        Ok(ListTy { item, sites })
    }

    /// Lets the lists of these sites hold a `given`, and says what they hold then.
    pub(super) fn widen(&mut self, sites: &[usize], given: &Ty) -> Result<Option<Ty>> {
        let given = types::general(if let Ty::Optional(inner) = given { inner } else { given });
        if !is_item(&given) {
            let error = Diagnostic::plain(format!("a list cannot hold {given}"));
            return Err(error.with_note("its items are numbers or tuples of them; for rows, fill an array"));
        }
        let widest =
            sites.iter().try_fold(Some(given), |it, &site| join_items(self.items[site].as_ref(), it.as_ref()))?;
        for &site in sites {
            self.has_widened |= std::mem::replace(&mut self.items[site], widest.clone()) != widest;
        }
        Ok(widest)
    }

    /// Lists that have met in a value of this type must be laid out alike.
    pub(crate) fn unify(&mut self, ty: &Ty) -> Result<()> {
        match ListTy::of(ty) {
            _ if self.items.is_empty() => Ok(()),
            Some(ListTy { item: Some(item), sites }) => self.widen(&sites, &item).map(drop),
            _ if let Ty::Optional(inner) = ty => self.unify(inner),
            _ => types::members(ty).iter().try_for_each(|member| self.unify(member)),
        }
    }
}

/// A recursion that passes on a list of its own would otherwise have a new site at each depth.
fn without_sites(ty: &Ty) -> Ty {
    match (ListTy::of(ty), types::members(ty)) {
        (Some(list), _) => ListTy { sites: vec![], ..list }.ty(),
        _ if let Ty::Optional(inner) = ty => Ty::optional(without_sites(inner)),
        (_, []) => types::general(ty),
        (_, members) => types::with_members(ty, members.iter().map(without_sites).collect()),
    }
}
