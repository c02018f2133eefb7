//! Stored structs that have the fields of a live one. If the live one gains, loses or renames a field, its stored twin no
//! longer compiles, so the file cannot change by accident.

use indexmap::IndexMap;

/// The stored form of a `Live`.
pub trait Frozen<Live> {
    fn of(live: &Live) -> Self;
    fn restored(self) -> Live;
}

macro_rules! stored_as_they_are {
    ($($plain:ty),*) => {$(
        impl Frozen<$plain> for $plain {
            fn of(live: &Self) -> Self {
                live.to_owned()
            }

            fn restored(self) -> Self {
                self
            }
        }
    )*};
}

stored_as_they_are!(bool, u64, usize, f64, String, [f64; 2], (usize, f64), (String, String));
stored_as_they_are!(IndexMap<String, f64>, IndexMap<String, IndexMap<String, f64>>);

impl<Live, Stored: Frozen<Live>> Frozen<Vec<Live>> for Vec<Stored> {
    fn of(live: &Vec<Live>) -> Self {
        live.iter().map(Stored::of).collect()
    }

    fn restored(self) -> Vec<Live> {
        self.into_iter().map(Stored::restored).collect()
    }
}

impl<Live, Stored: Frozen<Live>> Frozen<Option<Live>> for Option<Stored> {
    fn of(live: &Option<Live>) -> Self {
        live.as_ref().map(Stored::of)
    }

    fn restored(self) -> Option<Live> {
        self.map(Stored::restored)
    }
}

/// Defines each `struct Stored for Live { .. }`, with its conversions.
macro_rules! frozen {
    ($(struct $stored:ident for $live:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty),* $(,)? })*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $stored {
            $($(#[$attribute])* $field: $kind),*
        }

        impl Frozen<$live> for $stored {
            fn of(live: &$live) -> Self {
                Self { $($field: Frozen::of(&live.$field)),* }
            }

            fn restored(self) -> $live {
                $live { $($field: self.$field.restored()),* }
            }
        }
    )*};
}

pub(super) use frozen;
