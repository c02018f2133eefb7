//! Parses the number at the start of some text. A short decimal is read eight bytes at a time, with no branch on its
//! length. Its plain twin is the `fast_float2` crate, which takes every other number.

const WORD: usize = 8;
const POWERS_OF_TEN: [u64; WORD] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];

/// A word that has `byte` in each place.
const fn each(byte: u8) -> u64 {
    u64::from_le_bytes([byte; WORD])
}

/// The value and the number of the digits at the start of `text`, if there are fewer than eight.
#[inline(always)]
fn short_digits(text: &[u8]) -> Option<(u64, usize)> {
    let digits = u64::from_le_bytes(*text.first_chunk()?) ^ each(b'0');
    // A byte's top bit is set if it is above 9. A carry can only change bytes that come after the first such.
    let others = (digits.wrapping_add(each(0x80 - 10)) | digits) & each(0x80);
    let count = others.trailing_zeros() as usize / 8;
    if count == WORD {
        return None;
    }
    // The digits move to the end of the word, and then neighbours are joined into numbers of two, four and eight digits.
    let digits = (digits << 8) << (8 * (WORD - 1 - count));
    let pairs = (digits.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(1 + (10_000 << 32)) >> 32, count))
}

/// With up to 14 digits, both sides of the division are exact, so its result is the nearest float.
#[inline(always)]
fn short_decimal(text: &[u8]) -> Option<(f64, usize)> {
    let (whole, length) = short_digits(text)?;
    let (number, end) = if text[length] == b'.' {
        let (fraction, places) = short_digits(&text[length + 1..])?;
        let power = POWERS_OF_TEN[places];
        ((whole * power + fraction) as i64 as f64 / power as i64 as f64, length + 1 + places)
    } else {
        (whole as i64 as f64, length)
    };
    (!text[end].eq_ignore_ascii_case(&b'e')).then_some((number, end))
}

/// The number that starts at `at` with a digit or a minus and a digit, and where it ends. The sign is taken without a
/// branch, which would be mispredicted for every other number.
#[inline(always)]
pub fn plain_number(text: &[u8], at: usize) -> Option<(f64, usize)> {
    let is_negative = *text.get(at)? == b'-';
    let digits = at + usize::from(is_negative);
    text.get(digits).filter(|first| first.is_ascii_digit())?;
    let rest = &text[digits..];
    let (size, length) = short_decimal(rest).or_else(|| fast_float2::parse_partial(rest).ok())?;
    Some((f64::from_bits(size.to_bits() | u64::from(is_negative) << 63), digits + length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_decimals_equal_the_library() {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut taken = 0;
        for _ in 0..200_000 {
            let mut text = vec![rng.u8(b'0'..=b'9')];
            text.extend((0..rng.usize(..24)).map(|_| match rng.usize(..20) {
                0..=2 => b'.',
                3 => b",e/:E\n"[rng.usize(..6)],
                4 => rng.u8(..),
                _ => rng.u8(b'0'..=b'9'),
            }));
            if let Some(found) = short_decimal(&text) {
                assert_eq!(found, fast_float2::parse_partial(&text).unwrap(), "{}", text.escape_ascii());
                taken += 1;
            }
        }
        assert!(taken > 50_000, "{taken}");
    }
}
