//! The values of options, from text as the command takes it. An error says what to write instead.

use clap::ValueEnum;

pub use crate::runtime::time::{instant, period_span, span, zone_name};

/// One of a few choices by its name, such as `closed-form` for a solver.
pub fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text, false).map_err(|_| {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        let names = Vec::from_iter(values.map(|value| value.get_name().to_owned()));
        format!("give one of {}", names.join(", "))
    })
}

/// The separator of CSV fields: one character, or `tab`.
pub fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("give one ASCII character, or \"tab\""),
    }
}

/// The bytes in a size such as `512M`, `4GiB` or `1.5g`. Each unit is 1,024 of the one before.
pub fn size(text: &str) -> Result<usize, &'static str> {
    let text = text.trim().to_ascii_uppercase();
    let mut number = text.strip_suffix("IB").or(text.strip_suffix('B')).unwrap_or(&text);
    let mut unit_bytes = 1.0;
    for (unit, power) in [('K', 1), ('M', 2), ('G', 3), ('T', 4)] {
        if let Some(rest) = number.strip_suffix(unit) {
            number = rest;
            unit_bytes = 1024f64.powi(power);
            break;
        }
    }
    match number.trim().parse::<f64>() {
        Ok(number) if number.is_finite() && number > 0.0 => Ok((number * unit_bytes) as usize),
        _ => Err("give a size such as 512M or 4G"),
    }
}
