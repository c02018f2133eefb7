//! A set of names, numbered as they come. They lie end to end in one string, so that a million of them take few
//! allocations and little memory.
//!
//! The hash table is open addressing with linear probing. Unlike a library's, it lets a merge prefetch its slots, which
//! is most of the time of merging large sets.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use crate::kernel::{prefetch, prefetch_at};

/// The fewest slots. There are always at least twice as many as names, and their number is a power of two.
const FEWEST_SLOTS: usize = 16;

/// A name, with enough of its hash to move it and to rule out most other names without reading it.
#[derive(Debug, Clone, Copy, Default)]
struct Slot {
    hash: u32,
    /// One more than the name's number, or 0 in an empty slot.
    end: u32,
}

#[derive(Debug, Clone)]
pub struct Interner {
    text: String,
    /// Where each name starts in `text`, and where the last one ends.
    starts: Vec<usize>,
    slots: Vec<Slot>,
    hasher: RandomState,
}

/// Starts loading the slots of names while their interner is borrowed elsewhere. That is in vain once it has grown.
#[derive(Clone)]
pub struct Prefetcher {
    hasher: RandomState,
    address: usize,
    slots: usize,
}

impl Prefetcher {
    #[inline]
    pub fn prefetch(&self, name: &str) {
        prefetch(self.address + size_of::<Slot>() * (self.hasher.hash_one(name) as usize & (self.slots - 1)));
    }
}

impl Default for Interner {
    fn default() -> Self {
        Self {
            text: String::new(),
            starts: vec![0],
            slots: vec![Slot::default(); FEWEST_SLOTS],
            hasher: RandomState::default(),
        }
    }
}

impl Interner {
    /// The most memory that a name takes beside its text.
    pub const BYTES_EACH: usize = size_of::<usize>() + 4 * size_of::<Slot>();

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn get(&self, number: u32) -> &str {
        &self.text[self.starts[number as usize]..self.starts[number as usize + 1]]
    }

    /// The first slot from the place of `hash` on that is empty, or for which `is_it` holds.
    #[inline(always)]
    fn probe(&self, hash: u32, is_it: impl Fn(Slot) -> bool) -> usize {
        let mask = self.slots.len() - 1;
        let mut place = hash as usize & mask;
        while self.slots[place].end != 0 && !is_it(self.slots[place]) {
            place = (place + 1) & mask;
        }
        place
    }

    /// The hash of a name, and its slot, which is empty if the name is new.
    #[inline(always)]
    fn look_up(&self, name: &str) -> (u32, usize) {
        let hash = self.hasher.hash_one(name) as u32;
        (hash, self.probe(hash, |slot| slot.hash == hash && self.get(slot.end - 1) == name))
    }

    /// Starts loading what looking up these names will read: their slots, then where their texts are, and then those.
    pub fn prefetch<'a>(&self, names: impl Iterator<Item = &'a str>) {
        let hashes = Vec::from_iter(names.map(|name| self.hasher.hash_one(name) as u32));
        hashes.iter().for_each(|&hash| prefetch_at(&self.slots, hash as usize & (self.slots.len() - 1)));
        let likely = |&hash: &u32| self.slots[self.probe(hash, |slot| slot.hash == hash)].end.checked_sub(1);
        let numbers = Vec::from_iter(hashes.iter().filter_map(likely));
        numbers.iter().for_each(|&number| prefetch_at(&self.starts, number as usize));
        numbers.iter().for_each(|&number| prefetch_at(self.text.as_bytes(), self.starts[number as usize]));
    }

    pub fn prefetcher(&self) -> Prefetcher {
        Prefetcher { hasher: self.hasher.clone(), address: self.slots.as_ptr().addr(), slots: self.slots.len() }
    }

    #[inline]
    pub fn find(&self, name: &str) -> Option<u32> {
        self.slots[self.look_up(name).1].end.checked_sub(1)
    }

    /// The number of `name`, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, name: &str) -> u32 {
        let (hash, place) = self.look_up(name);
        if let Some(known) = self.slots[place].end.checked_sub(1) {
            return known;
        }
        self.text.push_str(name);
        self.starts.push(self.text.len());
        self.slots[place] = Slot { hash, end: self.count() as u32 };
        if 2 * self.count() > self.slots.len() {
            let more = vec![Slot::default(); 2 * self.slots.len()];
            for slot in std::mem::replace(&mut self.slots, more).into_iter().filter(|slot| slot.end != 0) {
                let place = self.probe(slot.hash, |_| false);
                self.slots[place] = slot;
            }
        }
        self.count() as u32 - 1
    }

    /// The length of all the names together.
    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.starts[..]) + size_of_val(&self.slots[..])
    }
}
