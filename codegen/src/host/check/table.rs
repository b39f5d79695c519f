//! A sparse array that cores share without a lock. It takes memory only around the items that are used.

use std::sync::OnceLock;

/// `N` items, made when the first is needed.
#[derive(Default)]
struct Node<T, const N: usize>(OnceLock<Box<[T; N]>>);

impl<T: Default, const N: usize> Node<T, N> {
    #[inline(always)]
    fn get(&self, index: usize) -> &T {
        &self.0.get_or_init(|| Box::new(std::array::from_fn(|_| T::default())))[index % N]
    }

    #[inline(always)]
    fn peek(&self, index: usize) -> Option<&T> {
        Some(&self.0.get()?[index % N])
    }
}

type Branch<T> = Node<T, 1024>;

/// Its indices have 49 bits, which is enough for an address.
#[derive(Default)]
pub(super) struct Table<T>(Branch<Branch<Branch<Branch<Node<T, 512>>>>>);

impl<T: Default> Table<T> {
    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> &T {
        self.0.get(index >> 39).get(index >> 29).get(index >> 19).get(index >> 9).get(index)
    }

    /// `None` only for an item that has never been used.
    #[inline(always)]
    pub(super) fn peek(&self, index: usize) -> Option<&T> {
        self.0.peek(index >> 39)?.peek(index >> 29)?.peek(index >> 19)?.peek(index >> 9)?.peek(index)
    }
}
