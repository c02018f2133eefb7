//! The levels of each categorical term, which are found as the rows go by.

use indexmap::IndexSet;

/// About the memory that a level takes beside its name.
const LEVEL_BYTES: usize = 128;

/// A categorical term, by its number among those.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Category(pub usize);

/// A level, by its term and its number in that term. Each term numbers its levels as they appear.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LevelId {
    pub category: Category,
    pub code: u32,
}

#[derive(Debug, Clone, Default)]
struct TermLevels {
    /// The empty name stands for a missing value.
    names: IndexSet<String, foldhash::fast::RandomState>,
    rows: Vec<u64>,
    /// Each level's place in `Levels::order`.
    places: Vec<u32>,
}

#[derive(Debug, Clone, Default)]
pub struct Levels {
    terms: Vec<TermLevels>,
    /// The levels of all terms, as they appeared. The solvers take them in this order, which is known while the pass
    /// is still under way.
    order: Vec<LevelId>,
    name_bytes: usize,
}

impl Levels {
    /// The number of levels in all terms.
    pub fn total(&self) -> usize {
        self.order.len()
    }

    pub fn count(&self, category: Category) -> usize {
        self.terms.get(category.0).map_or(0, |term| term.names.len())
    }

    pub fn in_order(&self) -> &[LevelId] {
        &self.order
    }

    /// The levels of one term, by their codes.
    pub fn of(&self, category: Category) -> impl Iterator<Item = LevelId> + use<> {
        (0..self.count(category) as u32).map(move |code| LevelId { category, code })
    }

    pub fn name(&self, level: LevelId) -> &str {
        &self.terms[level.category.0].names[level.code as usize]
    }

    /// The rows that have a level.
    pub fn rows(&self, level: LevelId) -> u64 {
        self.terms[level.category.0].rows[level.code as usize]
    }

    /// A level's place in [`in_order`](Self::in_order).
    pub fn place(&self, level: LevelId) -> usize {
        self.terms[level.category.0].places[level.code as usize] as usize
    }

    pub fn find(&self, category: Category, name: &str) -> Option<LevelId> {
        let code = self.terms.get(category.0)?.names.get_index_of(name)?;
        Some(LevelId { category, code: code as u32 })
    }

    /// The level with this name, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, category: Category, name: &str) -> LevelId {
        self.find(category, name).unwrap_or_else(|| self.insert(category, name))
    }

    fn insert(&mut self, category: Category, name: &str) -> LevelId {
        if self.terms.len() <= category.0 {
            self.terms.resize_with(category.0 + 1, TermLevels::default);
        }
        let term = &mut self.terms[category.0];
        let level = LevelId { category, code: term.names.len() as u32 };
        term.names.insert(name.to_owned());
        term.rows.push(0);
        term.places.push(self.order.len() as u32);
        self.order.push(level);
        self.name_bytes += name.len();
        level
    }

    pub fn add_rows(&mut self, level: LevelId, rows: u64) {
        self.terms[level.category.0].rows[level.code as usize] += rows;
    }

    /// Counts a row for each of `codes`, which are those of one term.
    pub fn count_rows(&mut self, category: Category, codes: &[u32]) {
        let Some(term) = self.terms.get_mut(category.0) else { return };
        for &code in codes {
            term.rows[code as usize] += 1;
        }
    }

    /// Extends `places`, which is by term and code, to all the levels of `other`. Each gets `of` its place in
    /// [`in_order`](Self::in_order) here, if it has one.
    pub fn extend_places<T>(&self, other: &Self, places: &mut Vec<Vec<T>>, of: impl Fn(Option<usize>) -> T) {
        places.resize_with(other.terms.len(), Vec::new);
        for (category, (term, places)) in other.terms.iter().zip(places).enumerate() {
            for name in &term.names[places.len()..] {
                places.push(of(self.find(Category(category), name).map(|level| self.place(level))));
            }
        }
    }

    /// Adds the levels of `other`, and returns for each term the code that each of them has here.
    pub(super) fn merge(&mut self, other: &Self) -> Vec<Vec<u32>> {
        let mut codes = vec![Vec::new(); other.terms.len()];
        for &theirs in &other.order {
            let ours = self.intern(theirs.category, other.name(theirs));
            self.add_rows(ours, other.rows(theirs));
            codes[theirs.category.0].push(ours.code);
        }
        codes
    }

    /// How many of the levels of `other` it does not have.
    pub(super) fn lacking(&self, other: &Self) -> usize {
        other.order.iter().filter(|&&level| self.find(level.category, other.name(level)).is_none()).count()
    }

    pub fn bytes(&self) -> usize {
        self.total() * LEVEL_BYTES + self.name_bytes
    }
}
