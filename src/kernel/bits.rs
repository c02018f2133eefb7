//! Unpacks integers that are stored in a few bits each, lowest bit first, as Parquet stores them.

use super::Isa;

/// The bytes that must follow the last value, so that any eight values are one load.
pub const PADDING: usize = 32;

/// Fills `to` with the values of `width` ≤ 32 bits that start at bit `first` of `bytes`.
/// `first` is a multiple of `width`, modulo 8, and [`PADDING`] more bytes follow the last value.
pub fn unpack(bytes: &[u8], first: usize, width: usize, to: &mut [u32]) {
    unpack_with(Isa::best(), bytes, first, width, to);
}

pub(super) fn unpack_with(isa: Isa, bytes: &[u8], first: usize, width: usize, to: &mut [u32]) {
    let done = match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512(simd) => unpack_groups(*simd, bytes, first, width, to),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(simd) => unpack_groups(simd, bytes, first, width, to),
        _ => 0,
    };
    for (k, to) in to.iter_mut().enumerate().skip(done) {
        let bit = first + k * width;
        let word = u64::from_le_bytes(bytemuck::pod_read_unaligned(&bytes[bit / 8..][..size_of::<u64>()]));
        let mask = (1 << width) - 1;
        *to = ((word >> (bit % 8)) & mask) as u32;
    }
}

/// Unpacks whole groups of eight, and returns how many values that was. A group takes `width`
/// bytes, so each lies across its 32-bit words in the same way.
#[cfg(target_arch = "x86_64")]
fn unpack_groups(simd: pulp::x86::V3, bytes: &[u8], first: usize, width: usize, to: &mut [u32]) -> usize {
    use bytemuck::cast;
    let avx = simd.avx2;
    let (groups, _) = to.as_chunks_mut::<8>();
    let done = 8 * groups.len();
    simd.vectorize(
        #[inline(always)]
        move || {
            // A value starts in one word and may end in the next. Its two parts are shifted into place and joined.
            let starts: [u32; 8] = std::array::from_fn(|k| (first + k * width) as u32);
            let low_word = cast(starts.map(|bit| bit / u32::BITS));
            let high_word = cast(starts.map(|bit| bit / u32::BITS + 1));
            let shift_right = cast(starts.map(|bit| bit % u32::BITS));
            let shift_left = cast(starts.map(|bit| u32::BITS - bit % u32::BITS));
            let mask = cast([((1u64 << width) - 1) as u32; 8]);
            for (group, to) in groups.iter_mut().enumerate() {
                let words = bytemuck::pod_read_unaligned(&bytes[group * width..][..PADDING]);
                let low = avx._mm256_srlv_epi32(avx._mm256_permutevar8x32_epi32(words, low_word), shift_right);
                let high = avx._mm256_sllv_epi32(avx._mm256_permutevar8x32_epi32(words, high_word), shift_left);
                *to = cast(avx._mm256_and_si256(avx._mm256_or_si256(low, high), mask));
            }
        },
    );
    done
}
