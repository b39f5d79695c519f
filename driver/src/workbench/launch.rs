//! A launch as plain data.

use keelback_dialects::{ArrayTy, Signature, Ty};
use keelback_ir::{Diagnostic, Result};
use keelback_passes::analysis::Facts;
use keelback_runtime::LaunchConfig;

use crate::program::{Argument, ArrayArgument};

/// An address keeps its remainder by this, and so its alignment, when its memory is copied.
const ALIGNMENT: u64 = 256;
/// The GPU that hot variants are examined for. It has tensor cores for every type.
const CAPABILITY: i64 = 90;

/// The shape of a launch, and its arguments as they were before it.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub(crate) config: LaunchConfig,
    pub(crate) arguments: Vec<Argument>,
    pub(crate) buffers: Vec<Vec<u8>>,
}

/// What fills one or more slots of a launch, and is one [`Argument`].
pub(crate) enum Leaf {
    Number(Ty),
    /// The slot of `None`, or the flag of an optional.
    Presence(bool),
    Array(ArrayTy),
    Address(Ty),
}

/// The leaves of an argument of type `ty`, in the order of their slots.
pub(crate) fn leaves(ty: &Ty) -> Vec<Leaf> {
    match ty {
        Ty::None => vec![Leaf::Presence(false)],
        Ty::Optional(inner) => leaves(inner).into_iter().chain([Leaf::Presence(true)]).collect(),
        _ if let Some(items) = ty.items() => items.iter().flat_map(leaves).collect(),
        _ => {
            let mut found = vec![];
            ty.visit_parts(&mut |part| {
                found.push(match part {
                    Ty::Scalar(_) => Leaf::Number(part.clone()),
                    Ty::Array(array) => Leaf::Array((**array).clone()),
                    _ => Leaf::Address(part.clone()),
                });
            });
            found
        }
    }
}

impl Launch {
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    /// The memory that the arguments lie in.
    pub fn buffers(&self) -> &[Vec<u8>] {
        &self.buffers
    }

    pub(crate) fn shares_buffers(&self) -> bool {
        let mut is_taken = vec![false; self.buffers.len()];
        self.arguments.iter().any(|argument| match *argument {
            Argument::Array(ArrayArgument { buffer, .. }) | Argument::Address(buffer) => {
                std::mem::replace(&mut is_taken[buffer], true)
            }
            Argument::Bits(_) => false,
        })
    }

    /// What the launcher would promise the kernel's first variant, or its hot one. `None` if the arguments do not fit.
    pub(crate) fn facts(&self, signature: &Signature, is_hot: bool) -> Option<Facts> {
        let leaves: Vec<Leaf> = signature.arguments.iter().flat_map(leaves).collect();
        let fits = |pair: (&Leaf, &Argument)| match pair {
            (Leaf::Array(ty), Argument::Array(array)) => ty.rank == array.shape.len(),
            (leaf, argument) => !matches!(leaf, Leaf::Array(_)) && !matches!(argument, Argument::Array(_)),
        };
        (leaves.len() == self.arguments.len() && leaves.iter().zip(&self.arguments).all(fits)).then_some(())?;
        let mut facts =
            crate::jit::variants::facts_of(signature, &self.config, (&self.arguments, &self.buffers), is_hot)?;
        facts.capability = is_hot.then_some(CAPABILITY);
        Some(facts)
    }

    /// Copies what the [slots](crate::program) of a launch reach. `read` fills a buffer from an address on the device.
    ///
    /// Arrays that overlap still do so in the copy.
    pub fn capture(
        types: &[Ty],
        config: LaunchConfig,
        mut slots: &[u64],
        mut read: impl FnMut(u64, &mut [u8]) -> Result<()>,
    ) -> Result<Launch> {
        let mut take =
            |count| slots.split_off(..count).ok_or_else(|| Diagnostic::plain("the launch has too few slots"));
        let (mut arguments, mut buffers, mut extents) = (vec![], vec![], vec![]);
        for leaf in types.iter().flat_map(leaves) {
            let argument = match leaf {
                Leaf::Number(_) | Leaf::Presence(_) => Argument::Bits(take(1)?[0]),
                Leaf::Address(ty) => {
                    let unknown = || Diagnostic::plain(format!("the size of what a {ty} points at is not known"));
                    let (address, size) = (take(1)?[0], ty.size().ok_or_else(unknown)?);
                    let bytes = buffers.push_mut(vec![0; size as usize]);
                    if address != 0 {
                        read(address, bytes)?;
                    }
                    Argument::Address(buffers.len() - 1)
                }
                Leaf::Array(ty) => {
                    let (address, shape) = (take(5)?[4], take(ty.rank)?.to_vec());
                    let strides: Vec<i64> = take(ty.rank)?.iter().map(|&stride| stride as i64).collect();
                    let reaches = shape.iter().zip(&strides).map(|(&extent, stride)| (extent as i64 - 1) * stride);
                    let start = address.wrapping_add_signed(reaches.clone().map(|reach| reach.min(0)).sum());
                    let end = address.wrapping_add_signed(reaches.map(|reach| reach.max(0)).sum()) + ty.item_size();
                    let is_empty = shape.contains(&0) || address == 0;
                    extents.push((if is_empty { address..address } else { start..end }, arguments.len()));
                    Argument::Array(ArrayArgument {
                        buffer: 0,
                        offset: address,
                        item_size: ty.item_size(),
                        shape,
                        strides,
                    })
                }
            };
            arguments.push(argument);
        }
        extents.sort_by_key(|(extent, _)| extent.start);
        let mut rest = &extents[..];
        while let Some((first, _)) = rest.first() {
            let (mut end, mut count) = (first.end, 1);
            while let Some((next, _)) = rest.get(count).filter(|(next, _)| next.start < end) {
                (end, count) = (end.max(next.end), count + 1);
            }
            let base = first.start - first.start % ALIGNMENT;
            let bytes = buffers.push_mut(vec![0; (end - base) as usize]);
            if end > first.start {
                read(first.start, &mut bytes[(first.start - base) as usize..])?;
            }
            for &(_, position) in rest.split_off(..count).unwrap_or_default() {
                if let Argument::Array(array) = &mut arguments[position] {
                    (array.buffer, array.offset) = (buffers.len() - 1, array.offset - base);
                }
            }
        }
        Ok(Launch { config, arguments, buffers })
    }
}
