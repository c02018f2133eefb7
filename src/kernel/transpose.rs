//! Turns rows into columns, or columns into rows, widening to float64 on the way.

use super::Isa;

/// A number that a row-major input may hold.
pub trait Element: Copy + Into<f64> {}
impl Element for f32 {}
impl Element for f64 {}

/// `to[j·to_stride + i] = from[i·from_stride + j]` for i < `outer` and j < `inner`.
pub fn transpose<T: Element>(from: &[T], from_stride: usize, shape: (usize, usize), to: &mut [f64], to_stride: usize) {
    transpose_with(Isa::best(), from, from_stride, shape, to, to_stride);
}

pub(super) fn transpose_with<T: Element>(
    isa: Isa,
    from: &[T],
    from_stride: usize,
    (outer, inner): (usize, usize),
    to: &mut [f64],
    to_stride: usize,
) {
    let (done_outer, done_inner) = match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512(simd) => x86::wide_squares(simd, from, from_stride, (outer, inner), to, to_stride),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(simd) => x86::squares(simd, from, from_stride, (outer, inner), to, to_stride),
        _ => (0, 0),
    };
    // Eight at a time fill one cache line of `to`.
    for start in (0..outer).step_by(8) {
        let end = outer.min(start + 8);
        for j in if end <= done_outer { done_inner } else { 0 }..inner {
            for i in start..end {
                to[j * to_stride + i] = from[i * from_stride + j].into();
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m256d, __m512d};

    use pulp::x86::{V3, V4};

    use super::Element;

    /// As [`squares`], for 8 × 8 squares.
    pub fn wide_squares<T: Element>(
        simd: V4,
        from: &[T],
        from_stride: usize,
        (outer, inner): (usize, usize),
        to: &mut [f64],
        to_stride: usize,
    ) -> (usize, usize) {
        let (outer, avx) = (outer / 8 * 8, simd.avx512f);
        if outer == 0 || inner < 8 {
            return (0, 0);
        }
        assert!((outer - 1) * from_stride + inner <= from.len() && (inner - 1) * to_stride + outer <= to.len());
        let (from, to) = (from.as_ptr(), to.as_mut_ptr());
        simd.vectorize(
            #[inline(always)]
            move || {
                for i in (0..outer).step_by(8) {
                    // The last square steps back to end at the edge.
                    for j in (0..inner).step_by(8).map(|j| j.min(inner - 8)) {
                        let mut rows: [__m512d; 8] = bytemuck::Zeroable::zeroed();
                        for (k, row) in rows.iter_mut().enumerate() {
                            // SAFETY: i + k < outer and j + 8 ≤ inner, which the assertion puts inside `from`.
                            let [a, b, c, d, e, f, g, h] =
                                unsafe { from.add((i + k) * from_stride + j).cast::<[T; 8]>().read() };
                            *row = bytemuck::cast::<[f64; 8], _>([
                                a.into(),
                                b.into(),
                                c.into(),
                                d.into(),
                                e.into(),
                                f.into(),
                                g.into(),
                                h.into(),
                            ]);
                        }
                        // Three rounds of taking the even and the odd parts of neighbours.
                        for round in 0..3 {
                            let before = rows;
                            for k in 0..4 {
                                let (a, b) = (before[2 * k], before[2 * k + 1]);
                                (rows[k], rows[k + 4]) = match round {
                                    0 => (avx._mm512_unpacklo_pd(a, b), avx._mm512_unpackhi_pd(a, b)),
                                    _ => {
                                        (avx._mm512_shuffle_f64x2::<0x88>(a, b), avx._mm512_shuffle_f64x2::<0xdd>(a, b))
                                    }
                                };
                            }
                        }
                        for (k, column) in rows.into_iter().enumerate() {
                            // SAFETY: j + k < inner and i + 8 ≤ outer, which the assertion puts inside `to`.
                            unsafe { to.add((j + k) * to_stride + i).cast::<__m512d>().write_unaligned(column) };
                        }
                    }
                }
            },
        );
        (outer, inner)
    }

    /// Transposes all whole 8 × 4 rectangles in registers, and returns the shape that they cover.
    pub fn squares<T: Element>(
        simd: V3,
        from: &[T],
        from_stride: usize,
        (outer, inner): (usize, usize),
        to: &mut [f64],
        to_stride: usize,
    ) -> (usize, usize) {
        let (outer, inner) = (outer / 8 * 8, inner / 4 * 4);
        if outer == 0 || inner == 0 {
            return (0, 0);
        }
        assert!((outer - 1) * from_stride + inner <= from.len() && (inner - 1) * to_stride + outer <= to.len());
        let (from, to, avx) = (from.as_ptr(), to.as_mut_ptr(), simd.avx);
        simd.vectorize(
            #[inline(always)]
            move || {
                for line in (0..outer).step_by(8) {
                    for j in (0..inner).step_by(4) {
                        for i in [line, line + 4] {
                            let mut rows: [__m256d; 4] = bytemuck::Zeroable::zeroed();
                            for (k, row) in rows.iter_mut().enumerate() {
                                // SAFETY: i + k < outer and j + 4 ≤ inner, which the assertion puts inside `from`.
                                let [a, b, c, d] =
                                    unsafe { from.add((i + k) * from_stride + j).cast::<[T; 4]>().read() };
                                *row = bytemuck::cast::<[f64; 4], _>([a.into(), b.into(), c.into(), d.into()]);
                            }
                            let even =
                                [avx._mm256_unpacklo_pd(rows[0], rows[1]), avx._mm256_unpacklo_pd(rows[2], rows[3])];
                            let odd =
                                [avx._mm256_unpackhi_pd(rows[0], rows[1]), avx._mm256_unpackhi_pd(rows[2], rows[3])];
                            let columns = [
                                avx._mm256_permute2f128_pd::<0x20>(even[0], even[1]),
                                avx._mm256_permute2f128_pd::<0x20>(odd[0], odd[1]),
                                avx._mm256_permute2f128_pd::<0x31>(even[0], even[1]),
                                avx._mm256_permute2f128_pd::<0x31>(odd[0], odd[1]),
                            ];
                            for (k, column) in columns.into_iter().enumerate() {
                                // SAFETY: j + k < inner and i + 4 ≤ outer, which the assertion puts inside `to`.
                                unsafe { to.add((j + k) * to_stride + i).cast::<__m256d>().write_unaligned(column) };
                            }
                        }
                    }
                }
            },
        );
        (outer, inner)
    }
}
