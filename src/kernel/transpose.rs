//! Turns rows into columns, or columns into rows, widening to float64 on the way.

use super::{Isa, LINE};

/// The selectors with which AVX-512's `shuffle_f64x2` takes the even or the odd pairs of lanes of both its operands.
#[cfg(target_arch = "x86_64")]
pub(super) const EVEN_PAIRS: i32 = 0b10_00_10_00;
#[cfg(target_arch = "x86_64")]
pub(super) const ODD_PAIRS: i32 = 0b11_01_11_01;

/// A number that a row-major input may hold.
pub trait Element: bytemuck::Pod + Into<f64> {}
impl Element for f32 {}
impl Element for f64 {}

/// `to[j·to_stride + i] = from[i·from_stride + j]` for i < `outer` and j < `inner`, where `shape` is
/// (`outer`, `inner`). Returns whether every value is finite.
pub fn transpose<T: Element>(
    from: &[T],
    from_stride: usize,
    shape: (usize, usize),
    to: &mut [f64],
    to_stride: usize,
) -> bool {
    transpose_with(Isa::best(), from, from_stride, shape, to, to_stride)
}

pub(super) fn transpose_with<T: Element>(
    isa: Isa,
    from: &[T],
    from_stride: usize,
    (outer, inner): (usize, usize),
    to: &mut [f64],
    to_stride: usize,
) -> bool {
    let (done, mut is_finite) = match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512(simd) if inner >= 8 => x86::squares(simd, from, from_stride, (outer, inner), to, to_stride),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(simd) if inner >= 4 => x86::squares(simd, from, from_stride, (outer, inner), to, to_stride),
        _ => (0, true),
    };
    // Eight at a time fill one cache line of `to`.
    for start in (done..outer).step_by(LINE) {
        for j in 0..inner {
            for i in start..outer.min(start + LINE) {
                let value: f64 = from[i * from_stride + j].into();
                to[j * to_stride + i] = value;
                is_finite &= value.is_finite();
            }
        }
    }
    is_finite
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m256d, __m512d};

    use bytemuck::{cast, cast_slice, pod_read_unaligned};
    use pulp::Simd;
    use pulp::x86::{V3, V4};

    use super::{EVEN_PAIRS, Element, LINE, ODD_PAIRS};

    /// An instruction set that transposes `N` × `N` values in registers.
    pub trait Square<const N: usize>: Simd {
        /// Converts the bytes of `N` float32 values.
        fn widen(self, singles: &[u8]) -> Self::f64s;
        fn transpose_square(self, rows: [Self::f64s; N]) -> [Self::f64s; N];
    }

    impl Square<8> for V4 {
        #[inline(always)]
        fn widen(self, singles: &[u8]) -> Self::f64s {
            cast(self.avx512f._mm512_cvtps_pd(pod_read_unaligned(singles)))
        }

        /// Three rounds of taking the even and the odd parts of neighbours.
        #[inline(always)]
        fn transpose_square(self, rows: [Self::f64s; 8]) -> [Self::f64s; 8] {
            let avx = self.avx512f;
            let mut rows: [__m512d; 8] = cast(rows);
            for round in 0..3 {
                let before = rows;
                for k in 0..4 {
                    let a = before[2 * k];
                    let b = before[2 * k + 1];
                    if round == 0 {
                        rows[k] = avx._mm512_unpacklo_pd(a, b);
                        rows[k + 4] = avx._mm512_unpackhi_pd(a, b);
                    } else {
                        rows[k] = avx._mm512_shuffle_f64x2::<EVEN_PAIRS>(a, b);
                        rows[k + 4] = avx._mm512_shuffle_f64x2::<ODD_PAIRS>(a, b);
                    }
                }
            }
            cast(rows)
        }
    }

    impl Square<4> for V3 {
        #[inline(always)]
        fn widen(self, singles: &[u8]) -> Self::f64s {
            cast(self.avx._mm256_cvtps_pd(pod_read_unaligned(singles)))
        }

        #[inline(always)]
        fn transpose_square(self, rows: [Self::f64s; 4]) -> [Self::f64s; 4] {
            // The selectors that join the low halves of two vectors, or their high halves.
            const LOW_HALVES: i32 = 0x20;
            const HIGH_HALVES: i32 = 0x31;
            let avx = self.avx;
            let [a, b, c, d]: [__m256d; 4] = cast(rows);
            let even = [avx._mm256_unpacklo_pd(a, b), avx._mm256_unpacklo_pd(c, d)];
            let odd = [avx._mm256_unpackhi_pd(a, b), avx._mm256_unpackhi_pd(c, d)];
            cast([
                avx._mm256_permute2f128_pd::<LOW_HALVES>(even[0], even[1]),
                avx._mm256_permute2f128_pd::<LOW_HALVES>(odd[0], odd[1]),
                avx._mm256_permute2f128_pd::<HIGH_HALVES>(even[0], even[1]),
                avx._mm256_permute2f128_pd::<HIGH_HALVES>(odd[0], odd[1]),
            ])
        }
    }

    /// Transposes whole groups of eight rows. Returns how many rows that was, and whether they are finite.
    pub fn squares<const N: usize, S: Square<N>, T: Element>(
        simd: S,
        from: &[T],
        from_stride: usize,
        (outer, inner): (usize, usize),
        to: &mut [f64],
        to_stride: usize,
    ) -> (usize, bool) {
        let outer = outer / LINE * LINE;
        if outer == 0 {
            return (0, true);
        }
        assert!(inner >= N && N == S::F64_LANES);
        let end =
            |count: usize, stride: usize, length: usize| (count - 1).saturating_mul(stride).saturating_add(length);
        assert!(end(outer, from_stride, inner) <= from.len() && end(inner, to_stride, outer) <= to.len());
        let to = to.as_mut_ptr();
        let is_finite = simd.vectorize(
            #[inline(always)]
            move || {
                // Zero times a value is zero, unless the value is not finite.
                let zero = simd.splat_f64s(0.0);
                let mut zeros = [zero; N];
                for line in (0..outer).step_by(LINE) {
                    // The last square steps back to end at the edge.
                    for j in (0..inner).step_by(N).map(|j| j.min(inner - N)) {
                        for i in (0..LINE / N).map(|half| line + half * N) {
                            let mut rows = [zero; N];
                            for k in 0..N {
                                let at = (i + k) * from_stride + j;
                                // SAFETY: i + k < outer and j + N ≤ inner, which the assertion puts inside `from`.
                                let bytes = cast_slice(unsafe { from.get_unchecked(at..at + N) });
                                let is_float32 = size_of::<T>() == size_of::<f32>();
                                rows[k] = if is_float32 { simd.widen(bytes) } else { pod_read_unaligned(bytes) };
                                zeros[k] = simd.mul_add_e_f64s(rows[k], zero, zeros[k]);
                            }
                            for (k, column) in simd.transpose_square(rows).into_iter().enumerate() {
                                // SAFETY: j + k < inner and i + N ≤ outer, which the assertion puts inside `to`.
                                unsafe { to.add((j + k) * to_stride + i).cast::<S::f64s>().write_unaligned(column) };
                            }
                        }
                    }
                }
                let mut total = zero;
                for zeros in zeros {
                    total = simd.add_f64s(total, zeros);
                }
                simd.reduce_sum_f64s(total) == 0.0
            },
        );
        (outer, is_finite)
    }
}
