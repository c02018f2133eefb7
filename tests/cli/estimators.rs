//! One objective gives one result, whatever the size and the order of the rows.
