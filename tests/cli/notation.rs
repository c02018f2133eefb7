//! What a formula means.
